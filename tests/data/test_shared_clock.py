import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from taskwise import TaskwiseWarning
from taskwise.config import DataConfig
from taskwise.data.reading import read
from taskwise.data.shared_clock import clock_evidence
from taskwise.data.tables.time_columns import warn_of_unordered_time

LEAGUE = Path(os.environ.get("TASKWISE_DATA", "data"), "league")  # read before conftest replaces it
HOURS = np.array([0, 0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 24])
CURVES = {
    "growth": lambda t, a: 100 * a / (1 + np.exp(-(t - 7 * a) / 1.5)),
    "late absorption": lambda t, a: np.exp(-0.2 * a * (t - 1).clip(0)) - np.exp(-1.5 * (t - 1).clip(0)),
    "infusion": lambda t, a: a * (1 - np.exp(-t.clip(max=4))) * np.exp(-0.5 * (t - 4).clip(0)),
}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def judged(targets, times=None, name="x", **inputs):
    """The evidence from (tasks, times) targets, in which NaN is a row that is absent."""
    columns = {"task": np.arange(len(targets))[:, None], "y": targets, **inputs}
    columns[name] = np.arange(targets.shape[1]) if times is None else times
    table = pd.DataFrame(
        {key: np.broadcast_to(cells, targets.shape).ravel() for key, cells in columns.items()}
    )
    config = DataConfig(task="task", target="y", order=name)
    return clock_evidence(read(table.dropna(), config), config)


def noise(random, tasks, times):
    return random.normal(0, 3, (tasks, 1)) + random.normal(size=(tasks, times))


@pytest.mark.parametrize(
    ("tasks", "times", "step", "trend"),
    [(50, 24, 2, 0), (50, 24, 1, 3), (50, 80, 0.3, 0), (4, 40, 2, 0), (40, 8, 2, 0), (900, 20, 1, 0)],
)
def test_a_random_walk_in_common_makes_a_calendar(tasks, times, step, trend, random):
    evidence = judged(noise(random, tasks, times) + random.normal(trend, step, times).cumsum())
    assert evidence.is_shared and "rise and fall together" in evidence.reason


def test_shocks_show_through_staggered_starts_and_sizes_and_in_classes(random):
    values = noise(random, 80, 45) + random.normal(0, 1.5, 45)
    age = np.arange(45) - random.integers(0, 30, (80, 1))
    assert judged(np.where((age >= 0) & (age < 15), values + np.sqrt(age.clip(0)), np.nan)).is_shared
    assert judged(np.exp(0.2 * values + random.normal(0, 3, (80, 1)))).is_shared
    assert judged(np.where(values > 0, "yes", "no")).is_shared


def test_walks_of_each_tasks_own_make_no_calendar(random):
    assert not any(judged(random.normal(1, 1, (30, 20)).cumsum(1)).is_shared for _ in range(5))


@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize("sampling", ["planned", "even", "late", "any"])
def test_a_shared_curve_makes_no_calendar_however_exactly_it_is_known(curve, sampling, random):
    times = {
        "planned": HOURS,
        "even": np.arange(16.0),
        "late": HOURS * random.uniform(1, 1.1, (100, 12)),
        "any": random.uniform(0, 16, (100, 10)),
    }[sampling]
    values = CURVES[curve](times, random.lognormal(0, 0.1, (100, 1)))
    assert not judged(values * random.lognormal(0, 0.01, values.shape), times).is_shared


def test_a_schedule_that_an_input_holds_is_no_shock(random):
    dosed = np.arange(24) % 6 < 2
    values = noise(random, 40, 24) + 4 * dosed
    assert judged(values).is_shared and not judged(values, dosed=dosed).is_shared


@pytest.mark.parametrize(
    ("name", "start", "reason"),
    [
        ("x", 1990, "are years"),
        ("x", 1.7e9, "Unix"),
        ("Fiscal_Year", 88, "named"),
        ("year", 0, "simple curve"),
    ],
)
def test_values_and_names_can_tell_without_any_shock(name, start, reason, random):
    evidence = judged(noise(random, 20, 12), start + np.arange(12), name)
    assert reason in evidence.reason and evidence.is_shared == bool(start)


def test_tasks_that_end_together_or_never_meet_are_on_a_calendar(random):
    values = noise(random, 20, 24)
    assert judged(np.where(np.arange(24) >= np.arange(20)[:, None], values, np.nan)).is_shared
    assert "too few" in judged(values, 3000 + np.arange(values.size).reshape(values.shape)).reason
    assert "too few" in judged(values[:2]).reason and "too few" in judged(values[:, :1]).reason


@pytest.mark.parametrize(
    ("table", "task", "target", "order", "is_shared"),
    [
        ("chick_weight", "Chick", "weight", "Time", False),
        ("remifentanil", "Subject", "log_conc", "Time", False),
        ("mavoglurant", "ID", "log_conc", "TIME", False),
        ("virkler_cracks", "specimen", "cycles", "crack_mm", False),
        ("orange_juice", "store", "logmove", "week", True),
        ("berkeley_sensors", "sensor", "temperature", "step", True),
        ("pm10_germany", "station", "pm10", "day", True),
    ],
)
def test_real_tables(table, task, target, order, is_shared):
    path = LEAGUE / f"{table}.csv"
    if not path.exists():
        pytest.skip("TASKWISE_DATA does not hold the league's tables")
    config = DataConfig(task=task, target=target, order=order)
    assert clock_evidence(read(path, config), config).is_shared == is_shared


def test_a_time_column_is_named_only_where_there_is_no_order(recwarn):
    table = pd.DataFrame({"firm": np.arange(40) // 10, "year": np.arange(40) % 10, "y": np.arange(40.0)})
    config = DataConfig(task="firm", target="y", order="year")
    warn_of_unordered_time(data := read(table, config), config)
    assert not recwarn
    with pytest.warns(TaskwiseWarning, match="pass --order year"):
        warn_of_unordered_time(data, DataConfig(task="firm", target="y"))
