"""What a release has stored, every later one opens with the same predictions. Never edit `stored/`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from storing import TABLES, UNFINISHED, answers, uses

import taskwise
from taskwise.storage.folders import FORMAT
from taskwise.training import Episodic

STORED = Path(__file__).parent / "stored"


def kinds(pattern):
    """The folder and the name of each stored run or model that matches."""
    paths = sorted(STORED.glob(pattern))
    cases = [(path.parent, path.name.rpartition("-")[0]) for path in paths]
    return pytest.mark.parametrize(
        ("folder", "name"), cases, ids=[f"{p.parent.name}/{p.name}" for p in paths]
    )


def expected(folder, name):
    return json.loads((folder / "expected.json").read_text())[name]


def test_every_format_has_its_folders():
    assert {path.name for path in STORED.iterdir()} == {str(number + 1) for number in range(FORMAT)}


@kinds("*/*-run")
def test_runs_and_models_predict_as_they_did(folder, name):
    support, queries = uses(folder)[name]
    for model in (
        taskwise.load(folder / f"{name}-model"),
        taskwise.load(folder / f"{name}-run").adapt(support),
    ):
        np.testing.assert_allclose(answers(model, queries), expected(folder, name), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", TABLES)
def test_a_stored_model_is_updated_as_if_adapted_to_all_rows(name):
    rows = pd.read_csv(STORED / "2" / f"{name}.csv", dtype={"shop": str})
    updated = taskwise.load(STORED / "2" / f"{name}-model").update(rows[:1])
    adapted = taskwise.load(STORED / "2" / f"{name}-run").adapt(pd.concat([rows, rows[:1]]))
    np.testing.assert_allclose(answers(updated, rows), answers(adapted, rows), rtol=1e-3, atol=1e-3)


def test_a_model_that_had_unlabelled_texts_needs_neither_them_nor_its_encoder():
    folder = STORED / "2"
    stored = answers(taskwise.load(folder / "unlabelled-model"), folder / "text.csv")
    np.testing.assert_allclose(stored, expected(folder, "unlabelled"), rtol=1e-3, atol=1e-3)


def test_a_stored_policy_reads_new_series_as_it_did():
    folder = STORED / "3"
    model = taskwise.load(folder / "series-model").update(folder / "series.csv")
    np.testing.assert_allclose(
        answers(model, folder / "series-future.csv"), expected(folder, "series"), rtol=1e-3
    )


@pytest.mark.parametrize("folder", sorted(STORED.iterdir()), ids=lambda path: path.name)
def test_a_checkpoint_resumes_where_it_stopped(folder, tmp_path, monkeypatch):
    taken, step = [], Episodic.step
    monkeypatch.setattr(Episodic, "step", lambda job, index: taken.append(index) or step(job, index))
    run = taskwise.fit(
        "sine", out=shutil.copytree(folder / "unfinished", tmp_path / "run"), resume=True, **UNFINISHED
    )
    assert taken == [5, 6, 7]
    np.testing.assert_allclose(run.history["validation_error"], expected(folder, "resumed"), rtol=1e-3)
