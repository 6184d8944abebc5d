"""Deciding what an order column is: each task's own clock, a shared calendar, or a grid of regular series."""

from numbers import Integral

import numpy as np

from taskwise.compute.console import note
from taskwise.config import DataConfig, Settings
from taskwise.data.collection import Collection
from taskwise.data.shared_clock import clock_evidence
from taskwise.errors import TaskwiseError
from taskwise.likelihoods import likelihood_for
from taskwise.likelihoods.number import Numeric
from taskwise.scenarios.grid import calendar_of, has_one_value_a_time, regular_step, seasons_of

MOST_PERIODS = 10_000
"""The longest horizon."""


def calendar_settings(data: Collection, config: DataConfig) -> Settings:
    """Settle `data.forecast` and `data.seasons` where the user has left them open, and say what was taken."""
    if data.times is None or config.goal is not None:
        return {}
    is_forecast = _is_shared(data, config) if config.forecast is None else config.forecast
    step = regular_step(data, config) if is_forecast and _are_series(data, config) else None
    if step is None:
        if config.seasons is not None:
            raise TaskwiseError(
                "data.seasons is for a forecast of numbers, with one row for each task at regular times and "
                "no weights. This table is not one, so drop that setting."
            )
        return {"data.forecast": is_forecast}
    seasons = seasons_of(data, config, step) if config.seasons is None else config.seasons
    if config.seasons is None:
        found = " and of ".join(map(str, seasons))
        said = f"Seasons of {found} periods are tried" if seasons else "The series show no season"
        note(f"{said}. To give another length, pass --set 'data.seasons=[N]'.")
    return {"data.forecast": True, "data.seasons": seasons}


def require_periods(horizon: object) -> int:
    """Refuse a horizon that is not a whole number of periods."""
    if isinstance(horizon, bool) or not (isinstance(horizon, Integral) and 0 < int(horizon) <= MOST_PERIODS):
        raise TaskwiseError(
            f"--horizon counts periods, such as 12 for a year of months. Give a whole number from 1 to "
            f"{MOST_PERIODS:,}, and not {horizon!r}."
        )
    return int(horizon)


def horizon_settings(data: Collection, config: DataConfig, periods: int) -> Settings:
    """Convert a horizon in periods to `data.horizon`: the most that so many periods can span."""
    if config.horizon is not None:
        raise TaskwiseError("--horizon and data.horizon both say how far ahead to look. Give one of them.")
    if data.times is None:
        raise TaskwiseError(
            "--horizon counts periods of the table's calendar. Name that column with --order."
        )
    if (step := regular_step(data, config)) is None:
        raise TaskwiseError(
            f"--horizon counts periods, and {config.order!r} shows none: it takes three or more distinct "
            "times at regular distances. Add history or correct the times, or fit with --set data.horizon=X "
            "in that column's own units (days for dates) and give predict the rows to forecast."
        )
    if (calendar := calendar_of(data, config)) is None:
        return {"data.horizon": periods * step}
    starts = np.unique(data.times)[-48:]
    return {"data.horizon": max(float(calendar.after(start, periods)[-1] - start) for start in starts)}


def _are_series(data: Collection, config: DataConfig) -> bool:
    is_numeric = issubclass(likelihood_for(data.labels, data.tasks, config), Numeric)
    return is_numeric and data.tasks is not None and data.weights is None and has_one_value_a_time(data)


def _is_shared(data: Collection, config: DataConfig) -> bool:
    evidence = clock_evidence(data, config)
    if evidence.is_shared:
        reading, remedy = (
            "a calendar that all tasks share",
            "If it is each task's own clock, pass --no-forecast",
        )
    else:
        reading, remedy = "each task's own clock", "To predict past the table's end, pass --forecast"
    note(f"{config.order!r} is taken as {reading}, since {evidence.reason}. {remedy}.")
    return evidence.is_shared
