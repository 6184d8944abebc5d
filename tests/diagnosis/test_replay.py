"""`evaluate --trials`."""

import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from made_trials import make_trials, new_task, trials_run

import taskwise
from taskwise import TaskwiseError
from taskwise.evaluation.regret import Replay, random_regret


def test_random_search_is_the_mean_over_all_draws():
    regret = np.array([0.3, 0.0, 1.0, 0.3, 0.05, 0.7])
    expected = [np.mean([min(drawn) for drawn in combinations(regret, n)]) for n in range(1, 7)]
    np.testing.assert_allclose(random_regret(regret, np.arange(1, 9)), [*expected, 0, 0], atol=1e-12)


@pytest.mark.parametrize(
    ("ours", "verdict"),
    [
        ([0.5, 0.1, 0.1, 0.0], "saves 2 trials"),
        ([0.9, 0.6, 0.3, 0.1], "did not help:"),
        ([1, 1, 1, 1], "did not help:"),
    ],
)
def test_the_history_is_credited_only_with_its_lead_over_no_history(ours, verdict):
    curves = {
        "taskwise": np.array(ours),
        "no history": np.array([0.9, 0.6, 0.3, 0.1]),
        "random search": np.ones(4),
    }
    assert verdict in Replay.of_searches(dict.fromkeys("abc", curves), "new", "").verdict


def test_a_misleading_history_is_overruled_and_gets_no_credit():
    rows = pd.concat([new_task(100, seed) for seed in range(4)])
    rows["loss"] = (np.log10(rows["rate"]) + 5.7) ** 2 + (rows["method"] != "lion")
    replay = trials_run().evaluate(rows, trials=15)
    assert "The history did not help" in replay.verdict
    assert replay.mean < 0.005


def test_the_replay_is_the_search_that_a_user_would_make():
    rows = new_task().query("rate < 0.3").reset_index(drop=True)
    model, losses = trials_run().adapt(), []
    for _ in range(6):
        tried = rows.iloc[model.suggest(rows.drop(columns="loss"))]
        model, losses = model.update(tried), [*losses, *tried["loss"]]
    expected = (np.minimum.accumulate(losses) - rows["loss"].min()) / np.ptp(rows["loss"])
    np.testing.assert_allclose(trials_run().evaluate(rows, trials=6).regret["taskwise"], expected, atol=1e-6)


def test_the_command_replays_held_out_tasks_beside_the_baselines(cli, tmp_path):
    trials_run().save(tmp_path / "run")
    make_trials().to_parquet(tmp_path / "trials.parquet")
    words = ["evaluate", tmp_path / "run", tmp_path / "trials.parquet", "--trials", 4]
    result = json.loads(cli(*words, "--json").out)
    assert result["setting"] == "8 out-of-fold tasks after 4 trials"
    assert set(result["baselines"]) == {"no history", "random search", "portfolio"}
    assert result["mean"] < result["baselines"]["random search"]["mean"]
    assert "The history" in cli(*words).out


def test_predictions_can_be_scored_too():
    assert np.isfinite(trials_run().evaluate(new_task().query("rate < 0.3"), shots=5, episodes=10).mean)


def test_bad_requests_are_named(table_run):
    with pytest.raises(TaskwiseError, match="has no goal"):
        taskwise.evaluate(table_run, trials=5)
    with pytest.raises(TaskwiseError, match="must be from 1"):
        trials_run().evaluate(trials=0)
    with pytest.raises(TaskwiseError, match="has no episodes"):
        trials_run().evaluate(trials=5, shots=3)
