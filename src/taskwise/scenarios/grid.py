"""Finding the regular steps of a table's series, and the lengths of their seasons."""

import numpy as np
import pandas as pd

from taskwise.config import DataConfig
from taskwise.data.collection import Collection
from taskwise.data.tables.calendar import Calendar
from taskwise.errors import warn

_REGULAR = 0.95  # of the rows must lie on a step, and alone there
_YEAR, _MOST_IN_A_DAY, _LONGEST_SEASON = 365.25, 288, 400
_SAMPLED = 200  # series are searched for a season


def calendar_of(data: Collection, config: DataConfig) -> Calendar | None:
    """Return the calendar of the order column, unless that holds plain numbers."""
    dialect = getattr(data.inputs, "attrs", {}).get("dialect")
    return dialect and dialect.calendar(config.order)


def regular_step(data: Collection, config: DataConfig) -> float | None:
    """Return the distance between the times in the order column's units, or None if they are irregular."""
    assert data.times is not None
    if (calendar := calendar_of(data, config)) is not None:
        return calendar.period and calendar.period.days
    times, counts = np.unique(data.times, return_counts=True)
    if len(times) < 3:
        return None
    gaps = np.diff(times)
    step = float(gaps[np.abs(gaps / np.quantile(gaps, 0.5, method="lower") - 1) < 0.2].mean())
    steps = (times - times[counts.argmax()]) / step
    return step if counts[np.abs(steps - steps.round()) < 0.1].sum() >= _REGULAR * len(data) else None


def restated(data: Collection) -> np.ndarray:
    """Return the rows that give their task another value at a time at which it already has one."""
    tasks = 0 if data.tasks is None else pd.factorize(data.tasks)[0]
    rows = pd.DataFrame({"task": tasks, "time": data.times, "value": data.labels})
    return np.flatnonzero(rows.duplicated(["task", "time"]) & ~rows.duplicated())


def has_one_value_a_time(data: Collection) -> bool:
    """Whether each task is a series, with hardly any time at which it has two different values."""
    return len(restated(data)) <= (1 - _REGULAR) * len(data)


def warn_of_missing_zeros(data: Collection) -> None:
    """Counts that start at 1 and have many gaps may come from a table that has no row where nothing sold."""
    ranks = pd.Series(np.unique_inverse(np.asarray(data.times))[1]).groupby(data.tasks)
    gaps = 1 - ranks.nunique().sum() / (ranks.max() - ranks.min() + 1).sum()
    if gaps > 0.1 and data.labels.min() == 1 and not (data.labels % 1).any():
        warn(
            f"{gaps:.0%} of the series' periods have no row, and no row holds a zero. They are taken "
            "as unknown. If they mean zero, add them as rows, or the forecasts will be too high."
        )


def common_end(data: Collection) -> float:
    """Return the time at which most series end, which one stale series or one mistyped year does not move."""
    return usual_end(pd.Series(data.times).groupby(pd.factorize(data.tasks)[0]).max().to_numpy())


def usual_end(ends: np.ndarray) -> float:
    """Return the commonest of these series' last times, and of equally common ones the latest."""
    times, counts = np.unique(ends, return_counts=True)
    return float(times[::-1][counts[::-1].argmax()])


def seasons_of(data: Collection, config: DataConfig, step: float) -> list[int]:
    """Return up to two lengths of season, in steps. Dates imply them, and otherwise they are searched for."""
    if calendar_of(data, config) is None or step < 1 / 1440:
        return _repeating(data, step)
    if step > 1:
        return [length] if (length := round(_YEAR / step)) > 1 else []
    if step == 1:
        return [7, 365]
    day = round(1 / step)
    return [day, round(7 / step)] if day <= _MOST_IN_A_DAY else [max(round(day / 24), 2), day]


def _repeating(data: Collection, step: float) -> list[int]:
    """Find the first clear peak of the series' mean autocorrelation, in their values and in their changes."""
    assert data.times is not None
    sums, pairs = np.zeros((2, _LONGEST_SEASON + 2))
    for rows in list(data.units.values())[:: len(data.units) // _SAMPLED + 1]:
        ages = np.round((data.times[rows].max() - data.times[rows]) / step).astype(int)
        values = pd.Series(data.labels[rows], dtype=float).groupby(ages).mean().loc[: 8 * _LONGEST_SEASON]
        if len(values) < 8:
            continue
        values -= np.polyval(np.polyfit(values.index, values, 1), values.index)
        values = values.reindex(range(values.index[-1] + 1))
        for part in (values, values.diff()):
            scores = (part - part.mean()) / (part.std() or np.inf)
            for total, x in ((sums, scores.fillna(0).to_numpy()), (pairs, scores.notna().to_numpy(float))):
                products = np.correlate(x, x, "full")[len(x) - 1 :][: min(len(total), len(x) * 2 // 3)]
                total[: len(products)] += products
    correlations = sums / (pairs + 1)
    inner, lags = correlations[2:-1], np.arange(2, _LONGEST_SEASON + 1)
    troughs = np.minimum.accumulate(correlations[1:-2])
    is_peak = (inner > correlations[1:-2]) & (inner >= correlations[3:])
    is_clear = (inner > 0.1 + 4 / np.sqrt(pairs[2:-1] + 1)) & (inner - troughs > 0.2)
    peaks = np.where(is_peak & is_clear, inner, 0)
    return [int(lags[np.argmax(peaks >= 0.75 * peaks.max())])] if peaks.any() else []
