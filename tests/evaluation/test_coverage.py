import io

import numpy as np
import pandas as pd
import pytest
from made import QUICK, make_clusters, make_table

import taskwise
from taskwise.evaluation.coverage import coverage_by_group, shortfalls

ONE_SPLIT = {"data.folds": 0, "validation.checks": 1, "validation.episodes": 20}


def uneven_noise(tasks=200, seed=0):
    """The higher the price, the higher the sales and their noise."""
    random, table = np.random.default_rng(seed + 100), make_table(tasks, 20, seed).drop(columns="day")
    return table.assign(sales=5 * table["price"] + np.exp(table["price"]) * random.normal(size=len(table)))


def test_groups_are_thirds_and_a_shortfall_is_named():
    level = np.arange(900)
    covered = np.where(level < 600, level % 10 > 0, level % 2 > 0)
    groups = coverage_by_group(
        pd.DataFrame({"covered": covered, "size": 1, "task": level % 31, "level": level})
    )
    assert [(g.group, g.coverage) for g in groups] == [
        ("0 to 299", 0.9),
        ("300 to 599", 0.9),
        ("600 to 899", 0.5),
    ]
    assert shortfalls(groups) == "Coverage falls short of 90% at level 600 to 899 (50%)."


def test_one_width_falls_short_where_a_width_for_each_row_does_not():
    options = {"task": "shop", "target": "sales", "steps": 100, "set": ONE_SPLIT}
    ridge, process = (
        taskwise.fit(uneven_noise(), learner=name, **options).evaluate(episodes=200)
        for name in ("ridge", "gp")
    )
    assert "falls short of 90% at predicted level" in str(ridge)
    assert min(group.coverage for group in process.coverage) > 0.82
    assert process.uncertainty["interval_score"] < 0.8 * ridge.uncertainty["interval_score"]


def test_the_interval_score_is_that_of_the_models_own_intervals(table_run):
    run, new = taskwise.load(table_run), make_table(20, 10, seed=3, first=50)
    low, high = run.adapt().predict_interval(new).T
    expected = high - low + 20 * ((low - new["sales"]).clip(0) + (new["sales"] - high).clip(0))
    result = run.evaluate(new, shots=0, queries=10, episodes=20)
    assert result.uncertainty["interval_score"] == pytest.approx(expected.mean(), rel=1e-4)


def test_sets_hold_a_rare_class_as_often_as_they_say():
    def table(tasks, seed):
        rows, random = make_table(tasks, 50, seed), np.random.default_rng(seed + 100)
        rare = random.random(len(rows)) < 0.006 * np.exp(rows["price"])
        return rows.assign(sales=np.where(rare, "rare", "common"))

    settings = {"data.folds": 3, "validation.episodes": 20}
    run = taskwise.fit(table(150, 0), task="shop", target="sales", learner="logistic", steps=40, set=settings)
    new = table(300, 1)
    answers = run.adapt(new.groupby("shop").head(5)).predict_table(new, sets=True)
    held = {label: rows["set"].str.contains(label).mean() for label, rows in answers.groupby("sales")}
    assert min(held.values()) > 0.82
    assert answers["set"].str.contains("rare").mean() < 0.85  # and not by putting it in every set


def test_several_levels_and_probabilities_come_after_the_released_columns(table_run, cli, tmp_path):
    new = make_table(2, 6, first=50)
    model = taskwise.load(table_run).adapt(new)
    model.save(tmp_path / "model")
    new.to_csv(path := tmp_path / "new.csv", index=False)
    table = pd.read_csv(
        io.StringIO(cli("predict", tmp_path / "model", path, "--level", 0.5, "--level", 0.95).out)
    )
    assert list(table)[4:] == ["prediction", "lower", "upper", "lower_95", "upper_95"]
    narrow, wide = model.predict_interval(new, [0.5, 0.95])
    np.testing.assert_allclose(table.iloc[:, 5:], np.column_stack([narrow, wide]))
    np.testing.assert_allclose(wide, model.predict_interval(new, 0.95))

    inputs, labels = make_clusters(2, 5)
    model = taskwise.fit(make_clusters(), steps=1, set=QUICK).adapt((inputs, labels))
    table = model.predict_table(inputs, probabilities=True)
    assert list(table) == ["row", "prediction", "confidence", "probability_0", "probability_1"]
    np.testing.assert_array_equal(table.iloc[:, 3:], model.predict_proba(inputs))


def test_baselines_see_the_same_rows_whichever_learner_is_scored():
    options = {"task": "shop", "target": "sales", "steps": 1, "set": QUICK | {"data.folds": 0}}
    ridge, maml = (
        taskwise.fit(make_table(), learner=name, **options).evaluate(episodes=20)
        for name in ("ridge", "maml")
    )
    assert maml.baselines["pooled linear"].mean == pytest.approx(ridge.baselines["pooled linear"].mean)
