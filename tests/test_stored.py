"""What a release has stored, every later one opens with the same predictions. Never edit `stored/`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from storing import UNFINISHED, answers, uses

import taskwise
from taskwise.training import Episodic


@pytest.fixture(params=sorted(path.name for path in (Path(__file__).parent / "stored").iterdir()))
def folder(request):
    return Path(__file__).parent / "stored" / str(request.param)


def expected(folder, name):
    return json.loads((folder / "expected.json").read_text())[name]


@pytest.mark.parametrize("name", ["table", "images", "maml", "domains"])
def test_runs_and_models_predict_as_they_did(folder, name):
    support, queries = uses(folder)[name]
    for model in (
        taskwise.load(folder / f"{name}-model"),
        taskwise.load(folder / f"{name}-run").adapt(support),
    ):
        np.testing.assert_allclose(answers(model, queries), expected(folder, name), rtol=1e-3, atol=1e-3)


def test_a_checkpoint_resumes_where_it_stopped(folder, tmp_path, monkeypatch):
    taken, step = [], Episodic.step
    monkeypatch.setattr(Episodic, "step", lambda job, index: taken.append(index) or step(job, index))
    run = taskwise.fit(
        "sine", out=shutil.copytree(folder / "unfinished", tmp_path / "run"), resume=True, **UNFINISHED
    )
    assert taken == [5, 6, 7]
    np.testing.assert_allclose(run.history["validation_error"], expected(folder, "resumed"), rtol=1e-3)
