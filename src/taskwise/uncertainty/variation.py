"""How a number that is measured on each row varies, which says how far its mean may move by chance.

The model has crossed random effects: value = trend(time) + task + stretch + moment + noise.
"""

from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

_MOST_KNOTS = 10
_ASSUMED_TASK = 0.2  # the tasks' share of a variance that was not seen


class Variation(BaseModel, frozen=True):
    """The mean and the components of variance of one measurement.

    Attributes:
        task: The variance of the part that all rows of a task share.
        stretch: That of the part which a task's rows share over one stretch of time.
        moment: That of the part which all tasks share at one time.
        noise: That of each row's own part.
        error: The variance of `mean` itself, as an estimate.
        trend: (time, mean) pairs, which take the place of `mean` for rows that have times.
    """

    mean: float = 0.0
    task: float = 0.0
    stretch: float = 0.0
    moment: float = 0.0
    noise: float = 0.0
    error: float = 0.0
    trend: list[tuple[float, float]] = []

    @classmethod
    def of(cls, values: np.ndarray, tasks: np.ndarray, times: np.ndarray | None = None) -> Self:
        """Estimate the components by the method of moments. Values that are NaN are left out."""
        if (known := np.isfinite(values)).sum() < 2:
            return cls()
        values, tasks, times = values[known], pd.factorize(tasks[known])[0], _at(times, known)
        centre = cls(mean=values.mean(), trend=[] if times is None else _trend(values, times))
        residuals = values - centre.expected(len(values), times)
        sizes, total = np.bincount(tasks), float(np.mean(residuals**2))
        own = residuals - (np.bincount(tasks, residuals) / sizes)[tasks]
        freedom = len(own) - len(sizes)
        within = min(float(own @ own) / freedom, total) if freedom else total
        moment = stretch = 0.0
        error = (total - within) * float(sizes @ sizes) / len(own) ** 2 + within / len(own)
        if times is not None:
            moment = float(np.clip(_covariance(own, pd.factorize(times)[0]), 0, within))
            stretch = float(np.clip(_between_halves(own, tasks, times, within), 0, within))
        parts = {"task": total - within, "stretch": stretch, "moment": moment, "noise": within - moment}
        return cls(mean=centre.mean, trend=centre.trend, error=error, **parts)

    @property
    def total(self) -> float:
        """The variance of one row about the trend."""
        return self.task + self.moment + self.noise

    @property
    def wander(self) -> float:
        """The variance of the trend's next step, by which a time past its end is uncertain."""
        return float(np.mean(np.diff([mean for _, mean in self.trend]) ** 2)) if len(self.trend) > 1 else 0.0

    def expected(self, count: int, times: np.ndarray | None) -> np.ndarray:
        """Return the mean for `count` rows at these times. The trend is flat beyond its ends."""
        if times is None or not self.trend:
            return np.full(count, self.mean)
        return np.where(np.isnan(times), self.mean, np.interp(times, *np.transpose(self.trend)))

    def at_least(self, total: float) -> Self:
        """Raise the variance to `total`, in proportion, or with a usual share for tasks if it was nil."""
        if self.total >= total:
            return self
        if self.total < 1e-6 * total:
            return self.model_copy(
                update={"task": _ASSUMED_TASK * total, "noise": (1 - _ASSUMED_TASK) * total}
            )
        parts = self.model_dump(include={"task", "stretch", "moment", "noise"})
        return self.model_copy(update={name: part * total / self.total for name, part in parts.items()})


def _at(times: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if times is None else times[rows]


def _trend(values: np.ndarray, times: np.ndarray) -> list[tuple[float, float]]:
    """Average the times and the values within a few equally full spans of time."""
    edges = np.quantile(times, np.arange(1, _MOST_KNOTS) / _MOST_KNOTS)
    spans = np.unique_inverse(np.searchsorted(edges, times)).inverse_indices
    means = [np.bincount(spans, each) / np.bincount(spans) for each in (times, values)]
    return list(zip(means[0].tolist(), means[1].round(4).tolist(), strict=True))


def _covariance(values: np.ndarray, groups: np.ndarray) -> float:
    """Return the mean product of two different values of one group."""
    sizes, sums = np.bincount(groups), np.bincount(groups, values)
    return float(sums @ sums - values @ values) / max(int(sizes @ (sizes - 1)), 1)


def _between_halves(values: np.ndarray, tasks: np.ndarray, times: np.ndarray, noise: float) -> float:
    """Return the variance of the means of a task's earlier and later rows, beyond what `noise` gives."""
    is_late = times > (np.bincount(tasks, times) / np.bincount(tasks))[tasks]
    sizes = np.array([np.bincount(tasks, half) for half in (~is_late, is_late)])
    sums = np.array([np.bincount(tasks, values * half) for half in (~is_late, is_late)])
    if not (both := sizes.all(0)).any():
        return 0.0
    early, late = sums[:, both] / sizes[:, both]
    return float(np.mean((early - late) ** 2 - noise * (1 / sizes[:, both]).sum(0))) / 2
