"""`monitor` is quiet on rows like the known ones, and names what has changed in others."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made import QUICK, make_photos, make_table
from made_text import TOPICS, make_sentence_model, make_texts

import taskwise
from taskwise.inference.monitoring.shifts import Placed, Shift
from taskwise.uncertainty.variation import Variation

ROWS = make_table(20, 20, seed=5, first=50)
SUPPORT = ROWS.groupby("shop").head(10)
LATER = ROWS.drop(SUPPORT.index)


@pytest.fixture(scope="module")
def model(table_run):
    return taskwise.load(table_run).adapt(SUPPORT)


@pytest.mark.parametrize("shots", [0, 3])
def test_the_standard_error_is_right_though_rows_share_tasks_and_times(shots):
    random, usual = np.random.default_rng(0), Variation(task=1.0, moment=0.1, noise=0.5)
    tasks, times = np.divmod(np.arange(12 * 10), 10)
    is_old, scores = times < shots, []
    for _ in range(150):
        values = random.normal(0, 1, 12)[tasks] + random.normal(0, 0.1**0.5, 10)[times] * ~is_old
        values += random.normal(0, 0.5**0.5, len(tasks))
        old = values[is_old], Placed(tasks[is_old], times[is_old])
        shift = Shift.of(usual, values[~is_old], Placed(tasks[~is_old], times[~is_old]), old)
        scores.append(shift.size / shift.error)
    assert 0.8 < np.std(scores) < 1.1


def test_rows_like_the_known_ones_raise_no_alarm(model):
    found = model.monitor(LATER.assign(sales=LATER["sales"].mask(LATER.index % 2 == 0)))
    assert (found.drifted, found.advice, found.rows, found.labelled) == (False, "keep", 200, 100)
    assert "promised" in str(found)


@pytest.mark.parametrize(
    ("change", "aspect", "advice"),
    [
        ({"price": LATER["price"] + 0.8}, "level", "update"),
        ({"price": LATER["price"] / 10}, "spread", "update"),
        ({"price": LATER["price"] * 100}, "outside", "fit"),
        ({"price": LATER["price"].mask(LATER.index % 4 == 0)}, "empty", "fit"),
        ({"day": "weekend"}, "=weekend", "update"),
        ({"day": LATER["day"].mask(LATER.index % 5 == 0, "feast")}, "unknown", "fit"),
    ],
)
def test_a_changed_column_is_named(model, change, aspect, advice):
    found = model.monitor(LATER.assign(**change).drop(columns="sales"))
    assert (found.columns, found.advice) == (list(change), advice)
    assert aspect in [check.aspect for check in found.alarms]
    assert found.new_categories == ({"day": ["feast"]} if aspect == "unknown" else {})


def test_a_moved_target_calls_for_an_update_and_a_noisier_one_for_a_fit(model):
    moved = model.monitor(LATER.assign(sales=LATER["sales"] + 2))
    assert (moved.columns, moved.advice) == (["sales"], "update")
    assert moved.alarms[0].observed == pytest.approx((LATER["sales"] + 2 - model.predict(LATER)).mean())
    noisier = model.monitor(LATER.assign(sales=LATER["sales"] + np.random.default_rng(0).normal(0, 3, 200)))
    assert ({check.aspect for check in noisier.alarms}, noisier.advice) == ({"rmse", "coverage"}, "fit")


@pytest.mark.parametrize(("column", "amount"), [("sales", 8), ("price", 4)])
def test_one_task_among_many_is_named(model, column, amount):
    found = model.monitor(LATER.assign(**{column: LATER[column] + amount * (LATER["shop"] == "057")}))
    assert found.tasks == ["057"]
    assert column in found.columns


def test_new_tasks_call_for_an_update_and_are_no_drift(model):
    found = model.monitor(make_table(10, 20, seed=6, first=90))
    assert (found.drifted, found.advice, found.new_tasks[:2]) == (False, "update", ["090", "091"])


def test_off_topic_texts_are_counted_and_listed(tmp_path):
    encoder, inbox = make_sentence_model(tmp_path), make_texts(TOPICS[:5], 30, seed=1)["message"].tolist()
    model = taskwise.adapt(encoder, make_texts(TOPICS[:5], 20), text="message", target="topic")
    assert not model.monitor(inbox).drifted
    found = model.monitor(inbox + make_texts(TOPICS[5:], 4)["message"].tolist())
    assert (found.drifted, found.advice) == (True, "update")
    assert all(int(name.removeprefix("row ")) >= len(inbox) for name in found.unfamiliar[:20])


def test_a_column_of_text_that_changes_its_topic_is_named(tmp_path):
    def noted(table, topics):
        texts = make_texts(topics, len(table), seed=len(table))["message"]
        return table.assign(note=texts.sample(len(table), random_state=0).to_numpy())

    settings = QUICK | {"data.folds": 0, "data.text_encoder": make_sentence_model(tmp_path)}
    options = {"task": "shop", "target": "sales", "text": "note", "learner": "ridge", "steps": 2}
    run = taskwise.fit(noted(make_table(), TOPICS[:4]), set=settings, **options)
    model, inputs = run.adapt(noted(SUPPORT[::2], TOPICS[:4])), LATER.drop(columns="sales")
    assert not model.monitor(noted(inputs, TOPICS[:4])).drifted
    assert model.monitor(noted(inputs, TOPICS[4:])).columns == ["note"]


def test_images_in_the_folders_of_the_wrong_classes_are_noticed(photo_run, tmp_path):
    model = taskwise.load(photo_run).adapt(make_photos(tmp_path / "known", each=10))
    later = make_photos(tmp_path / "later", each=15, seed=1)
    assert not model.monitor(later).drifted
    for old, new in [("kind00", "spare"), ("kind01", "kind00"), ("spare", "kind01")]:
        (later / old).rename(later / new)
    assert "accuracy" in [check.aspect for check in model.monitor(later).alarms]


@pytest.mark.parametrize("folder", ["1", "2"])
def test_an_older_model_tests_what_it_kept_and_says_so(folder):
    model = taskwise.load(Path(__file__).parents[2] / "stored" / folder / "table-model")
    rows = make_table(2, 100, seed=7).drop(columns="sales").assign(shop=np.repeat(model.tasks_[:2], 100))
    assert not model.monitor(rows).drifted
    found = model.monitor(rows.assign(price=rows["price"] + 1))
    assert found.columns == ["price"]
    assert "older release" in str(found)


def test_the_command_writes_json_and_a_page_and_refuses_an_empty_file(model, cli, tmp_path):
    model.save(folder := tmp_path / "model")
    pd.concat([LATER.assign(price=LATER["price"] + 1), LATER[:1].assign(shop="<b>new")]).to_csv(
        file := tmp_path / "today.csv", index=False
    )
    found = json.loads(cli("monitor", folder, file, "--json", "--out", tmp_path / "page.html").out)
    assert (found["drifted"], found["columns"][0], found["new_tasks"]) == (True, "price", ["<b>new"])
    assert "&lt;b&gt;new" in (tmp_path / "page.html").read_text()
    for content, message in [("", "is empty"), ("shop,price,day\n", "no rows")]:
        file.write_text(content)
        ended = cli("monitor", folder, file)
        assert (ended.code, message in ended.err) == (2, True)
