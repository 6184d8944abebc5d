"""Copies of rows and tasks are left out, and real repeats are not."""

import warnings

import numpy as np
import pandas as pd
import pytest
from made import make_table

from taskwise import TaskwiseWarning
from taskwise.config import DataConfig
from taskwise.data.copies import has_real_repeats, without_copies
from taskwise.data.reading import read

TABLE = make_table(tasks=20, rows=12)
CLASSES = TABLE.assign(sales=np.where(TABLE["sales"] > 50, "high", "low"), rain=np.sin(np.arange(240)))


def cleaned(table, **settings):
    config = DataConfig(task="shop", target="sales", **settings)
    return without_copies(read(table.reset_index(drop=True), config), config)


def coarse(kind, seed=0):
    """Four doses, each given several times to each of 30 tasks."""
    random = np.random.default_rng(seed)
    shop = np.repeat(np.arange(30), 16)
    dose = np.tile(np.arange(4), 120) if kind in ("replicates", "control") else random.integers(0, 4, 480)
    level, noise = random.normal(0, 2, 30)[shop], random.normal(size=480)
    targets = {
        "rounded": (level + dose + noise).round(),
        "replicates": (20 * level + 10 * dose + 0.3 * noise).round(),
        "logged counts": np.log1p(random.poisson(np.exp(0.3 * level + dose))),
        "zeros": (level + dose + noise).clip(0),
        "control": np.where(dose == 0, 100, 90 - 10 * dose + level + noise),
        "classes": level + dose + noise > 1,
        "determined": level + dose > 1,
    }
    return pd.DataFrame({"shop": shop, "dose": dose, "sales": targets[kind]})


@pytest.mark.parametrize("table", [TABLE, CLASSES], ids=["numbers", "classes"])
@pytest.mark.parametrize(
    "copies",
    [
        lambda table: pd.concat([table] * 2),
        lambda table: table.sample(100, replace=True, random_state=0),
        lambda table: table.iloc[:1],
        lambda table: table[table["shop"] < "003"],
        lambda table: table.assign(price=table["price"].astype("f4"), day=table["day"].str.upper()),
        lambda table: table.assign(price=table["price"] + 1e-5),
        lambda table: table.assign(shop="new " + table["shop"]),
        lambda table: table.assign(shop="new " + table["shop"]).groupby("shop").head(8),
    ],
    ids=["all", "some rows", "one row", "some tasks", "respelled", "jittered", "renamed", "most of a task"],
)
@pytest.mark.parametrize("row_ids", [False, True])
def test_the_original_rows_are_what_is_left(table, copies, row_ids):
    joined = pd.concat([table, copies(table)])
    joined = joined.assign(row=np.arange(len(joined))) if row_ids else joined
    with pytest.warns(TaskwiseWarning, match="are copies of others, and are left out"):
        assert cleaned(joined).inputs.index.tolist() == list(range(len(table)))


def test_rows_that_differ_in_a_dropped_column_are_copies_unless_it_is_their_time():
    joined = pd.concat([TABLE.assign(batch=1), TABLE.assign(batch=2)])
    assert len(cleaned(joined, drop=["batch"])) == len(TABLE)
    assert len(cleaned(joined, drop=["batch"], order="batch")) == len(joined)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "kind", ["rounded", "replicates", "logged counts", "zeros", "control", "classes", "determined"]
)
def test_real_repeats_stay_also_when_a_join_has_tripled_them(kind, seed):
    table = coarse(kind, seed)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        data = cleaned(table)
    assert len(data) == len(table) and has_real_repeats(data, DataConfig())
    assert cleaned(pd.concat([table] * 3)).inputs.index.tolist() == list(range(len(table)))


def test_tasks_without_inputs_and_with_few_ratings_are_not_copies_of_each_other():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"shop": np.arange(3000) // 15, "sales": random.integers(1, 6, 3000)})
    assert len(cleaned(table)) == len(table)


def test_small_series_beside_huge_ones_are_not_copies_of_each_other():
    random = np.random.default_rng(0)
    sizes = np.repeat(10.0 ** np.linspace(-1, 6, 40), 20)
    table = pd.DataFrame({"shop": np.arange(800) // 20, "week": np.arange(800) % 20})
    assert len(cleaned(table.assign(sales=sizes * random.lognormal(0, 0.2, 800)))) == 800


def test_trials_may_repeat_a_setting_and_its_score():
    trials = pd.concat([TABLE, TABLE.iloc[::5]])
    assert len(cleaned(trials, goal="maximise")) == len(trials)
