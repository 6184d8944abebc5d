import json


def test_a_table_run_beats_baselines_that_lack_slopes_and_says_so(table_run, cli):
    result = json.loads(cli("evaluate", table_run, "--json", "--episodes", 300).out)
    assert (result["metric"], result["episodes"], len(result["baselines"])) == ("rmse", 300, 6)
    assert result["mean"] < 1 < result["baselines"]["pooled linear + offset"]["mean"]
    assert result["verdict"].startswith("Meta-learning helped")
    assert "30 out-of-fold tasks" in result["setting"]
