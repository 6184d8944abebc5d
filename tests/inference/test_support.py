"""Updating a model equals adapting to everything at once."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made import QUICK, make_clusters, make_photos, make_table
from made_text import make_sentence_model, make_texts

import taskwise
from taskwise import TaskwiseError, TaskwiseWarning

NEW = make_table(tasks=3, rows=6, seed=2, first=10)


@pytest.fixture(scope="module", params=["ridge", "gp"])
def run(request):
    options = {"task": "shop", "target": "sales", "learner": request.param, "steps": 10}
    return taskwise.fit(make_table(), set=QUICK | {"data.folds": 0}, **options)


def test_rows_and_tasks_are_added_without_the_old_files(run, tmp_path):
    first, second = NEW.iloc[:9], NEW.iloc[9:]
    run.adapt(first).save(tmp_path / "model")
    old = taskwise.load(tmp_path / "model")
    before, updated, whole = old.predict(first), old.update(second), run.adapt(NEW)
    np.testing.assert_allclose(updated.predict_interval(NEW), whole.predict_interval(NEW), rtol=1e-6)
    assert (updated.tasks_, str(updated)) == (["010", "011", "012"], str(whole))
    assert old.tasks_ == ["010", "011"]
    np.testing.assert_array_equal(old.predict(first), before)


def test_a_model_without_support_gives_the_prior_until_it_is_updated(run, tmp_path):
    run.adapt().save(tmp_path / "model")
    prior = taskwise.load(tmp_path / "model")
    as_stranger = run.adapt(NEW).predict_interval(NEW.assign(shop="unknown"))
    np.testing.assert_allclose(prior.predict_interval(NEW), as_stranger, rtol=1e-6)
    np.testing.assert_allclose(prior.update(NEW).predict(NEW), run.adapt(NEW).predict(NEW), rtol=1e-6)


def test_an_id_of_another_type_is_the_same_task(run):
    rows = NEW.assign(shop=NEW["shop"].astype(int))
    assert run.adapt(rows.iloc[:3]).update(rows.iloc[3:].astype({"shop": float})).tasks_ == ["10", "11", "12"]


def test_rows_that_name_no_task_join_the_only_one_or_are_refused(run):
    unnamed = NEW.iloc[3:6].drop(columns="shop")
    assert run.adapt(NEW.iloc[:3]).update(unnamed).notes.left_out == 6
    with pytest.raises(TaskwiseError, match="new examples named no task"):
        run.adapt(NEW).update(unnamed)


def test_a_new_class_is_added_and_a_rough_calibration_is_made_again():
    run = taskwise.fit(make_clusters(), steps=2, set=QUICK | {"validation.calibration_episodes": 0})
    inputs, labels = make_clusters(3, 5, seed=1)
    labels = np.array(["m", "z", "a"])[labels]
    updated = run.adapt((inputs[:10], labels[:10])).update((inputs[10:], labels[10:]))
    assert updated.classes_.tolist() == ["a", "m", "z"]
    np.testing.assert_allclose(
        updated.predict_proba(inputs), run.adapt((inputs, labels)).predict_proba(inputs)
    )


def test_a_tables_label_in_another_case_joins_its_class(tmp_path):
    encoder, texts = taskwise.load(make_sentence_model(tmp_path)), make_texts()
    more, columns = (
        make_texts(["apple"], seed=1).assign(topic="Apple"),
        {"text": "message", "target": "topic"},
    )
    updated = encoder.adapt(texts, **columns).update(more)
    at_once = encoder.adapt(pd.concat([texts, more]), **columns)
    assert updated.classes_.tolist() == ["apple", "bank", "cloud"]
    np.testing.assert_allclose(updated.predict_proba(texts), at_once.predict_proba(texts), atol=1e-5)


def test_other_labels_and_tasks_that_look_like_known_ones_stay_apart_and_are_named(run):
    inputs, labels = make_clusters(3, 5, seed=1)
    labels = np.array(["a", "b", "A"])[labels]
    model = taskwise.fit(make_clusters(), steps=2, set=QUICK).adapt((inputs[:10], labels[:10]))
    with pytest.warns(TaskwiseWarning, match="'A' and 'a'"):
        assert model.update((inputs[10:], labels[10:])).classes_.tolist() == ["A", "a", "b"]
    with pytest.warns(TaskwiseWarning, match="'north' and 'North'"):
        assert len(run.adapt(NEW.assign(shop="north")).update(NEW.assign(shop="North")).tasks_) == 2


def test_the_commands_update_a_model_and_predict_from_a_run(photo_run, table_run, table_file, cli, tmp_path):
    cli("adapt", photo_run, make_photos(tmp_path / "two", 2), "--out", tmp_path / "old")
    ended = cli("update", tmp_path / "old", make_photos(tmp_path / "three", 3), "--out", tmp_path / "new")
    assert "kind00, kind01, kind02" in ended.out
    ended = cli("predict", table_run, table_file)
    assert not ended.err
    prior = taskwise.load(table_run).adapt().predict(table_file)
    np.testing.assert_allclose(pd.read_csv(io.StringIO(ended.out))["prediction"], prior)


def test_a_model_of_format_1_says_to_adapt_again():
    stored = Path(__file__).parents[1] / "stored" / "1"
    with pytest.raises(TaskwiseError, match="Adapt its run again"):
        taskwise.load(stored / "table-model").update(stored / "support.csv")
