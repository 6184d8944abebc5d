"""What a model is given after training: its own folder, the settings for a file, and the ids of tasks."""

import json

import numpy as np
import pytest
from made import QUICK, make_table

import taskwise
from taskwise import TaskwiseError

TABLE = make_table(tasks=12, rows=8)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, settings = tmp_path_factory.mktemp("later"), QUICK | {"data.folds": 0}
    run = taskwise.fit(
        TABLE, task="shop", target="sales", learner="ridge", steps=1, set=settings, out=folder / "run"
    )
    run.adapt(TABLE).save(folder / "model")
    return folder


@pytest.mark.parametrize(("command", "source"), [("adapt", "run"), ("update", "model"), ("predict", "model")])
def test_the_remedy_for_an_ambiguous_file_is_one_that_the_command_takes(
    folder, cli, tmp_path, command, source
):
    (path := tmp_path / "new.csv").write_text("shop;price;day;sales\n001;1,250;weekday;50\n")
    words = command, folder / source, path, "--out", tmp_path / "out"
    assert "--set data.decimal=," in cli(*words).err
    assert "fixed by fit" in cli(*words, "--set", "training.steps=1").err
    assert cli(*words, "--set", "data.decimal=,").code == 0


def test_a_setting_decides_an_ambiguous_cell(folder, tmp_path):
    (path := tmp_path / "new.csv").write_text("shop;price;day\n001;1,250;weekday\n")
    model, row = taskwise.load(folder / "model"), TABLE.iloc[:1].assign(shop="001", day="weekday")
    for mark, price in ((",", 1.25), (".", 1250)):
        read = model.predict(path, set={"data.decimal": mark})
        np.testing.assert_array_equal(read, model.predict(row.assign(price=price)))
        assert np.isnan(read) == (price > 1000)  # which is far outside the training range


def test_tasks_may_be_given_beside_a_list_of_files(folder, tmp_path):
    TABLE.drop(columns="shop").to_csv(path := tmp_path / "new.csv", index=False)
    model = taskwise.load(folder / "model")
    assert model.predict([path], tasks=TABLE["shop"]) == pytest.approx(model.predict(TABLE))


def test_several_tasks_do_not_get_one_fit(folder):
    model = taskwise.adapt(folder / "run", TABLE.drop(columns="shop"))
    with pytest.raises(TaskwiseError, match="these rows are of several: 000, 001"):
        model.predict(TABLE)


def test_an_edited_model_is_refused_and_a_reformatted_one_is_not(folder, tmp_path):
    taskwise.load(folder / "model").save(tmp_path / "model")
    manifest = json.loads((path := tmp_path / "model" / "model.json").read_text("utf-8"))
    path.write_text(json.dumps(manifest, indent=4))
    assert taskwise.load(path.parent).tasks_ == manifest["tasks"]
    path.write_text(json.dumps(manifest | {"tasks": manifest["tasks"][::-1]}))
    with pytest.raises(TaskwiseError, match="has been edited"):
        taskwise.load(path.parent)


def test_the_leave_one_out_score_has_an_interval(folder):
    notes = taskwise.load(folder / "model").notes
    assert notes.interval[0] < notes.leave_one_out < notes.interval[1] < 1.5 * notes.leave_one_out
    assert "95% interval" in str(notes)


def test_a_large_task_is_scored_with_one_refit(monkeypatch):
    table = make_table(tasks=1, rows=2000)
    old, new = (rows.assign(sales=rows["price"] > 0) for rows in (TABLE, table))
    settings = QUICK | {"data.folds": 0}
    run = taskwise.fit(old, task="shop", target="sales", learner="logistic", steps=1, set=settings)
    model = run.adapt(new)
    monkeypatch.setattr(type(run.metalearner), "leave_one_out", None)
    assert 70 < model.notes.left_out < 130 and model.notes.leave_one_out > 0.9
