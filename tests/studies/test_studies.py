import numpy as np
import pandas as pd
import pytest

import taskwise

NARROW = {"encoder.width": 2}


def written(folder):
    assert (folder / "report.html").stat().st_size > 10_000
    assert (
        {path.stem for path in folder.glob("*.png")} == {path.stem for path in folder.glob("*.pdf")} != set()
    )
    assert "epoch" in pd.read_csv(folder / "curves.csv")
    return pd.read_csv(folder / "results.csv")


def test_regularizers_sine(cli, tmp_path):
    assert "Tanh" in cli("study", "regularizers-sine", "--budget", "smoke", "--out", tmp_path).out
    results = written(tmp_path)
    assert len(results) == (6 + 5) * 2 * 3 * 2
    assert results["gap"].tolist() == pytest.approx((results["test_error"] - results["train_error"]).tolist())


def test_the_time_left_is_not_guessed_from_a_small_first_piece(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("TASKWISE_QUIET", raising=False)
    sizes = "--set", "study.tasks=[1,30,31]", "--set", "study.visits=31", "--set", "study.epochs=1"
    one_each = "--set", 'study.methods=["ReLU"]', "--set", 'study.solvers=["exact"]'
    said = cli("study", "regularizers-sine", "--budget", "smoke", "--out", tmp_path, *sizes, *one_each).err
    assert ["left" in line for line in said.splitlines() if line.startswith("Piece")] == [False, False, True]


def test_gap_vs_shots_records_the_error_at_one_shot_fewer(tmp_path):
    assert "inner stability" in str(taskwise.study("gap-vs-shots", out=tmp_path, budget="smoke"))
    results = written(tmp_path)
    assert results["test_error_one_fewer"].notna().tolist() == (results["strategy"] == "loo").tolist()


def test_gap_vs_tasks_with_classification_panels(photos, tmp_path):
    taskwise.study("gap-vs-tasks", out=tmp_path, budget="smoke", data=photos, set=NARROW)
    results = written(tmp_path)
    assert set(results["method"][results["data"] == photos.name]) == {"ProtoNet", "MAML"}
    assert (results["outer_stability"][results["method"] == "Bilevel"] > 0).all()


@pytest.mark.parametrize("name", ["few-shot", "cross-domain"])
def test_the_classification_tables(name, photos, tmp_path):
    options = {"data": photos, "test_data": photos if name == "cross-domain" else None, "learner": "svm"}
    findings = taskwise.study(
        name, out=tmp_path, budget="smoke", set=NARROW | {"study.l2sp": [0.1, 0.01]}, **options
    )
    assert written(tmp_path)["regularizer"].tolist()[::2] == ["none", "Tanh", "L2-SP", "Tanh+L2-SP"]
    assert "±" in findings.tables["Five-way accuracy"]["1-shot gain"][1]
    gaps = written(tmp_path).query("shots == 1")["gap"].to_numpy()
    changes = findings.tables["Over seeds, in points"].query("shots == 1")["gap"].astype(float)
    np.testing.assert_allclose(changes, 100 * (gaps - [0, *gaps[[0, 0, 0]]]), rtol=0.01, atol=0.01)


def test_policies(tmp_path):
    taskwise.study("policies", out=tmp_path, budget="smoke", set={"study.families": ["mixture"]})
    assert (
        written(tmp_path)["method"].tolist() == ["constant", "per-task cross-validation", "conditional"] * 2
    )


def test_gains_from_one_seed_are_shown_without_an_interval(tmp_path):
    small = {"study.methods": ["ReLU", "Tanh"], "study.solvers": ["exact"]}
    said = str(taskwise.study("regularizers-sine", out=tmp_path, budget="smoke", seeds=1, set=small))
    assert "MSE gained over ReLU" in said and "± nan" not in said
