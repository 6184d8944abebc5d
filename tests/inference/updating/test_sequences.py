"""Any sequence of updates gives the model that adapting to the remaining rows gives."""

import numpy as np
import pandas as pd
import pytest
from made import QUICK, make_table, make_visits
from made_text import TOPICS, make_sentence_model, make_texts
from made_trials import make_trials, trials_run

import taskwise

SMALL = {"steps": 5, "set": QUICK | {"data.folds": 0}}


def weekly(tasks, rows, **options):
    table = make_table(tasks, rows, **options)
    return table.assign(
        week=pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * table.groupby("shop").cumcount(), "D")
    )


def tables(_):
    run = taskwise.fit(make_table(8, 8), task="shop", target="sales", learner="gp", **SMALL)
    return run.adapt, make_table(4, 10, seed=1, first=50), "shop", ["price", "day"], ["sales"]


def forecasts(_):
    run = taskwise.fit(weekly(8, 12), task="shop", target="sales", order="week", learner="gp", **SMALL)
    return run.adapt, weekly(4, 10, seed=1, first=50), "shop", ["week"], ["sales"]


def series(_):
    """The default for a forecast, which reads each series' whole history."""
    run = taskwise.fit(
        weekly(8, 12).drop(columns=["price", "day"]), task="shop", target="sales", order="week", **SMALL
    )
    return (
        run.adapt,
        weekly(4, 10, seed=1, first=50).drop(columns=["price", "day"]),
        "shop",
        ["week"],
        ["sales"],
    )


def searches(_):
    return trials_run().adapt, make_trials(4, 10, 1, 50), "job", ["rate", "method", "momentum"], ["loss"]


def several_targets(_):
    targets = ["bilirubin", "albumin"]
    run = taskwise.fit(make_visits(12), task="patient", target=targets, learner="ridge", **SMALL)
    rows = make_visits(4, seed=1, visits=10)
    return (
        run.adapt,
        rows.assign(albumin=rows["albumin"].mask(rows.index % 4 == 0)),
        "patient",
        ["dose", "ward"],
        targets,
    )


def texts(folder):
    encoder, rows = taskwise.load(make_sentence_model(folder)), make_texts(TOPICS[:5], 12)
    rows = rows[~rows["message"].map(lambda text: tuple(sorted(text.split()))).duplicated()]
    return (
        lambda support: encoder.adapt(support, text="message", target="topic"),
        rows,
        "topic",
        ["message"],
        ["topic"],
    )


@pytest.mark.parametrize("kind", [tables, forecasts, series, searches, several_targets, texts])
def test_any_sequence_of_updates_equals_adapting_to_the_rows_that_remain(kind, tmp_path):
    adapt, rows, unit, key, targets = kind(tmp_path)
    identity, random = key if kind is texts else [unit, *key], np.random.default_rng(0)
    held = rows.groupby(unit).head(5)
    model = adapt(held)
    steps = ["add", "correct", "add and correct", "remove", "remove by key", "remove a unit", "expire"]
    for number, step in enumerate(random.permutation([*steps, "add", "correct"])):
        old, new = held.sample(2, random_state=random), rows.drop(held.index).sample(6, random_state=random)
        corrected = old.assign(
            **{name: random.choice(held[name]) if kind is texts else 1.1 * old[name] for name in targets}
        )
        if step == "remove a unit":
            model, held = model.update(remove=old[[unit]][:1]), held[held[unit] != old[unit].iloc[0]]
        elif step.startswith("remove"):
            model, held = (
                model.update(remove=old if step == "remove" else old[identity]),
                held.drop(old.index),
            )
        elif step == "expire":
            in_order = held.sort_values("week", kind="stable") if "week" in held else held
            model, held = (
                model.update(keep_last=4),
                held[held.index.isin(in_order.groupby(unit).tail(4).index)],
            )
        else:
            given = pd.concat([new] * ("add" in step) + [corrected] * ("correct" in step))
            model = model.update(
                given, replace=None if kind in (forecasts, series, texts) else "correct" in step
            )
            held = pd.concat([held.drop(given.index, errors="ignore"), given]).loc[
                held.index.union(given.index, sort=False)
            ]
        if number % 5 == 0:
            model.save(tmp_path / str(number))
            model = taskwise.load(tmp_path / str(number))
        fresh = adapt(held)
        assert sorted(model.tasks_) == sorted(fresh.tasks_), step
        asked = rows.drop(columns=targets)
        answers = (
            each.predict_proba(asked) if kind is texts else each.predict_interval(asked)
            for each in (model, fresh)
        )
        np.testing.assert_allclose(*answers, rtol=1e-3, atol=1e-4, err_msg=step)
