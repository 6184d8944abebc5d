"""What an update takes to be the same row, what it says, and what is left in the folder."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made import QUICK, make_photos, make_table
from made_text import make_sentence_model, make_texts
from safetensors.numpy import load_file

import taskwise
from taskwise import TaskwiseError, TaskwiseWarning

NEW = make_table(3, 6, seed=2, first=50)
STORED = Path(__file__).parents[2] / "stored"


def fit(table, **options):
    settings = QUICK | {"data.folds": 0}
    return taskwise.fit(table, task="shop", target="sales", learner="ridge", steps=3, set=settings, **options)


def timed(table, each=1):
    return table.assign(week=table.groupby("shop").cumcount() // each)


def assert_same(model, other, rows):
    np.testing.assert_allclose(model.predict_interval(rows), other.predict_interval(rows), rtol=1e-4)


@pytest.fixture(scope="module")
def run(table_run):
    return taskwise.load(table_run)


@pytest.fixture(scope="module")
def clocked():
    return fit(timed(make_table(8, 8)), order="week", forecast=False)


def test_a_restated_period_replaces_its_inputs_too_and_says_so(clocked):
    rows = timed(NEW)
    wrong = rows.assign(
        price=rows["price"].mask(rows.index == 5, 1.0), sales=rows["sales"] + 9 * (rows.index == 5)
    )
    with pytest.warns(TaskwiseWarning, match="1 of 1 examples restate known periods.*row 5.*--no-replace"):
        assert_same(clocked.adapt(wrong).update(rows[5:6]), clocked.adapt(rows), rows)
    assert_same(
        clocked.adapt(wrong).update(rows[5:6], replace=False),
        clocked.adapt(pd.concat([wrong, rows[5:6]])),
        rows,
    )


def test_where_training_had_several_rows_at_a_time_another_is_added():
    run, rows = fit(timed(make_table(8, 8), 2), order="week", forecast=False), timed(NEW, 2)
    model = run.adapt(rows[::2]).update(rows[1::2])
    assert_same(model, run.adapt(rows), rows)
    corrected = rows.assign(sales=rows["sales"] + (rows.index == 3))
    assert_same(model.update(corrected[3:4]), run.adapt(corrected), rows)


def test_rows_without_a_time_are_replicates_unless_they_are_to_replace(run):
    again = NEW[:1].assign(sales=40.0)
    assert_same(run.adapt(NEW).update(again), run.adapt(pd.concat([NEW, again])), NEW)
    assert_same(run.adapt(NEW).update(again, replace=True), run.adapt(pd.concat([NEW[1:], again])), NEW)


def test_categories_that_training_lacked_are_told_apart(run, tmp_path):
    rows = NEW[:3].assign(price=0.5, day=["feast", "strike", "weekday"])
    run.adapt(rows).save(tmp_path / "model")
    model = taskwise.load(tmp_path / "model")
    assert_same(model.update(remove=rows[:1].drop(columns="sales")), run.adapt(rows[1:]), NEW)
    corrected = rows.assign(sales=rows["sales"] + [1, 0, 0])
    assert_same(model.update(corrected[:1], replace=True), run.adapt(corrected), NEW)


def test_a_removed_row_takes_its_copies_but_only_one_real_repeat(run):
    assert_same(run.adapt(pd.concat([NEW, NEW[:1]])).update(remove=NEW[:1]), run.adapt(NEW[1:]), NEW)
    coarse = fit(make_table(12).round({"price": 0, "sales": 0}))
    rows = NEW.round({"price": 0, "sales": 0})
    assert_same(coarse.adapt(pd.concat([rows, rows[:1]])).update(remove=rows[:1]), coarse.adapt(rows), rows)


def test_a_table_with_fewer_columns_removes_all_that_match_it(run):
    gone = (NEW["shop"] == "052") & (NEW["day"] == "weekend")
    model = run.adapt(NEW).update(remove=pd.DataFrame({"Shop": ["052"], "Day": ["Weekend"]}))
    assert_same(model, run.adapt(NEW[~gone]), NEW)
    assert_same(model.update(remove=NEW[["shop"]]), run.adapt(), NEW)


def test_a_removed_task_is_gone_from_the_folder(cli, tmp_path):
    rows = make_table(8, 8).assign(shop=lambda table: "shop" + table["shop"])
    run, gone = fit(rows), rows["shop"] == "shop003"
    run.adapt(rows).save(tmp_path / "old")
    run.adapt(rows[~gone]).save(tmp_path / "without")
    (tmp_path / "closed.csv").write_text("shop\n \nshop003\n")
    ended = cli("update", tmp_path / "old", "--remove", tmp_path / "closed.csv", "--out", tmp_path / "new")
    assert "Adapted to 7 tasks" in ended.out
    assert not any(b"shop003" in path.read_bytes() for path in (tmp_path / "new").iterdir())
    stored, expected = (load_file(tmp_path / name / "weights.safetensors") for name in ("new", "without"))
    for name, values in expected.items():
        np.testing.assert_allclose(stored[name], values, atol=1e-5, err_msg=name)


def test_the_latest_rows_are_kept_whenever_they_came(clocked):
    rows = timed(NEW)
    model = clocked.adapt(rows.query("week > 2")).update(rows.query("week <= 2"), keep_last=4)
    assert_same(model, clocked.adapt(rows.query("week >= 2")), rows)


def test_a_removed_text_leaves_the_unlabelled_ones_too(tmp_path):
    encoder, texts = taskwise.load(make_sentence_model(tmp_path / "encoder")), make_texts()
    pile = [*texts["message"], *make_texts(seed=1)["message"]]
    model = encoder.adapt(texts, text="message", target="topic", unlabelled=pile)
    model.update(remove=[pile[0], pile[-1]]).save(tmp_path / "model")
    stored = load_file(tmp_path / "model" / "weights.safetensors")
    assert (len(stored["support.features"]), len(stored["support.unlabelled"])) == (14, 28)


def test_an_image_that_moves_to_another_folder_is_relabelled(photo_run, cli, tmp_path):
    right, wrong = (make_photos(tmp_path / name) for name in ("right", "wrong"))
    (wrong / "typo").mkdir()
    (wrong / "kind00/0.png").rename(wrong / "typo/0.png")
    shutil.copytree(right / "kind00", tmp_path / "fixed/kind00")
    run = taskwise.load(photo_run)
    model = run.adapt(wrong).update(tmp_path / "fixed")
    np.testing.assert_allclose(model.predict_proba(right), run.adapt(right).predict_proba(right), atol=1e-4)
    assert model.update(remove=right / "kind01").classes_.tolist() == ["kind00", "kind02"]


def test_a_forecast_of_format_2_is_corrected():
    rows = pd.read_csv(STORED / "2/forecast.csv", dtype={"shop": str})
    corrected = rows.assign(sales=rows["sales"] + 3 * (rows.index == 2))
    model = taskwise.load(STORED / "2/forecast-model").update(corrected[2:3], remove=rows[:1])
    assert_same(model, taskwise.load(STORED / "2/forecast-run").adapt(corrected[1:]), rows)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"remove": NEW[:2].assign(sales=[NEW["sales"][0], 1.0])},
            "does not hold 1 of the 2 rows to remove: row 1",
        ),
        ({"remove": pd.DataFrame({"shop": ["050", "099"]})}, "does not hold 1 of the 2"),
        ({"remove": NEW[:1].rename(columns={"price": "cost"})}, "cannot be found by cost"),
        ({"remove": NEW[:1].drop(columns="shop")}, "Name the task of each row"),
        ({"remove": NEW[:0]}, "no rows to remove"),
        ({"keep_last": 0}, "at least 1"),
        ({"replace": True}, "needs the corrected rows"),
        ({}, "nothing to change"),
    ],
)
def test_a_change_that_cannot_be_made_is_refused(run, change, message):
    with pytest.raises(TaskwiseError, match=message):
        run.adapt(NEW).update(**change)


def test_with_several_targets_an_empty_cell_leaves_what_is_known():
    run, rows = taskwise.load(STORED / "3/joint-run"), pd.read_csv(STORED / "3/joint.csv").dropna()
    model = run.adapt(rows)
    first, second = model.targets_
    corrected = rows.assign(**{first: rows[first] + (rows.index == rows.index[1])})
    updated = model.update(corrected[1:2].drop(columns=second), replace=True)
    assert_same(updated, run.adapt(corrected), rows.drop(columns=[first, second]))
