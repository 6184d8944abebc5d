"""A column of sentences beside numbers, in a table of tasks."""

import gc
import shutil

import numpy as np
import pytest
from made_text import in_cyrillic, make_default_models, make_sentence_model, make_texts
from served import served

import taskwise
from taskwise.errors import TaskwiseWarning

QUICK = {"data.folds": 3, "validation.episodes": 10, "validation.calibration_episodes": 10}
OPTIONS = {"task": "agent", "target": "minutes", "learner": "ridge"}


def make_tickets(seed=0):
    """How long a ticket takes depends on its topic, its size and its agent."""
    table, random = make_texts(each=60, seed=seed), np.random.default_rng(seed)
    table = table.assign(agent=np.arange(180) % 9, size=random.normal(size=180))
    effect = table.pop("topic").map({"apple": 0, "bank": 10, "cloud": 20})
    return table.assign(minutes=effect + table["size"] + table["agent"] / 3)


def test_text_is_learned_from_stored_and_exported(tmp_path):
    name, new = make_sentence_model(tmp_path / "bert"), make_tickets(1)
    run = taskwise.fit(make_tickets(), text="message", encoder=name, steps=60, set=QUICK, **OPTIONS)
    run.save(tmp_path / "run")
    expected = run.adapt(new[::4]).predict(new)
    assert np.sqrt(np.mean((expected - new["minutes"]) ** 2)) < 3  # the topics alone spread it by 8
    del run
    gc.collect()
    shutil.rmtree(tmp_path / "bert")
    taskwise.adapt(tmp_path / "run", new[::4]).save(tmp_path / "model")
    gc.collect()
    model = taskwise.load(tmp_path / "model")
    np.testing.assert_allclose(model.predict(new), expected, atol=1e-3)

    model.export(tmp_path / "model.onnx")
    rows = new[::50].assign(message=["apples", "", "my banks the banks", "Πού είναι το δέμα"])
    np.testing.assert_allclose(
        served(tmp_path / "model.onnx", rows)["prediction"], model.predict(rows), atol=1e-3
    )


def test_a_column_gets_a_model_that_reads_its_script(tmp_path, monkeypatch, capsys):
    make_default_models(tmp_path, monkeypatch)
    old, new = (t.assign(message=t["message"].map(in_cyrillic)) for t in map(make_tickets, (0, 1)))
    model = taskwise.fit(old, text="message", steps=60, set=QUICK, **OPTIONS).adapt(new[::4])
    assert "not all in Latin letters" in capsys.readouterr().err
    assert np.sqrt(np.mean((model.predict(new) - new["minutes"]) ** 2)) < 3
    with pytest.warns(TaskwiseWarning, match="'message' counts as empty.*rows 0"):
        unread = model.predict(new[:1].assign(message="Πού είναι το δέμα"))
    assert unread == model.predict(new[:1].assign(message=""))


def test_sentences_that_were_not_named_get_a_warning():
    with pytest.warns(TaskwiseWarning, match="'message' holds sentences.*--text message"):
        taskwise.fit(make_tickets(), steps=1, set=QUICK | {"data.folds": 0}, **OPTIONS)
