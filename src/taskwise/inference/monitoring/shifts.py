"""Testing whether the mean of a measurement has moved, with tasks and not rows as the units.

Each task's new rows are compared with their expectation, which the task's own support moves in proportion to
how much of the variance lies between tasks. The differences are averaged by their precisions. The standard
error is the larger of what the `Variation` implies and what the tasks' own scatter shows.

The hypothesis is not that nothing has moved, which many rows would always refute, but that the move is within
a *tolerance*.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import scipy  # loads its slow subpackages only once they are used

from taskwise.uncertainty.variation import Variation

_LEAST_VARIANCE = 0.01  # of a task's difference, as a share of one row's variance
_TASK_TOLERANCE = 1.0  # one task may move by this many of a row's standard deviations, as tasks do change
_STANDS_OUT = 2.0  # once there is an alarm, a task is named if it has moved by this many standard errors


@dataclass(frozen=True)
class Placed:
    """Where n rows lie. Tasks are numbered alike in the new rows and in the support."""

    tasks: np.ndarray
    times: np.ndarray | None = None


@dataclass(frozen=True)
class Shift:
    """How far a measurement's mean lies from its expectation.

    Attributes:
        size: The difference. `error` is its standard error.
        plain: The difference from the mean in training, whatever the support says.
        deviation: One row's standard deviation.
        by_task: The `size` and the `error` of each task, and its number of `support` rows.
    """

    size: float
    error: float
    plain: float
    deviation: float
    by_task: pd.DataFrame

    @classmethod
    def of(
        cls,
        usual: Variation,
        values: np.ndarray,
        rows: Placed,
        support: tuple[np.ndarray, Placed] | None = None,
    ) -> Self:
        """Measure the shift of the `values` of these rows, of which one at least is not NaN."""
        new = _by_task(usual, values, rows)
        old = (_by_task(usual, *support) if support else new[:0]).reindex(new.index).fillna(0)
        own = usual.noise + usual.moment
        borrowed = usual.task * old["count"] / ((usual.task + usual.stretch) * old["count"] + own + 1e-12)
        sizes = new["mean"] - borrowed * old["mean"]
        unknown = usual.task * (1 - borrowed) + usual.stretch + _LEAST_VARIANCE * usual.total + 1e-12
        variances = unknown + usual.noise / new["count"]
        weights = 1 / variances / (1 / variances).sum()
        size, count = weights @ sizes, len(sizes)
        scatter = weights**2 @ (sizes - size) ** 2 * count / max(count - 1, 1)
        variance = max(weights**2 @ variances, scatter) + usual.error * (1 - weights @ borrowed) ** 2
        if rows.times is not None:
            known = ~np.isnan(values)
            shares = (weights / new["count"])[rows.tasks[known]].groupby(rows.times[known]).sum()
            beyond = shares[shares.index > usual.trend[-1][0]].sum() if usual.trend else 0
            variance += usual.moment * (shares @ shares) + usual.wander * beyond**2
        errors = np.sqrt(unknown + usual.error + new["var"].fillna(0).clip(lower=own) / new["count"])
        by_task = pd.DataFrame({"size": sizes, "error": errors, "support": old["count"]})
        return cls(size, variance**0.5, weights @ new["mean"], usual.total**0.5, by_task)

    def chance(self, tolerance: float, sides: int) -> float:
        """Return the p-value of a rise by more than the tolerance or, with two `sides`, of a move."""
        size = abs(self.size) if sides == 2 else self.size
        return min(1.0, sides * float(scipy.special.ndtr((tolerance - size) / self.error)))

    def task_chances(self, sides: int) -> pd.Series:
        """Return each task's p-value, multiplied by the number of tasks."""
        sizes = self.by_task["size"].abs() if sides == 2 else self.by_task["size"]
        chances = scipy.special.ndtr((_TASK_TOLERANCE * self.deviation - sizes) / self.by_task["error"])
        return (sides * len(chances) * chances).clip(upper=1)

    def leading_tasks(self) -> list[int]:
        """List the tasks that have clearly moved the way that all have, the furthest first."""
        scores = np.sign(self.size) * self.by_task["size"] / self.by_task["error"]
        return scores[scores > _STANDS_OUT].sort_values(ascending=False).index.tolist()


def _by_task(usual: Variation, values: np.ndarray, rows: Placed) -> pd.DataFrame:
    residuals = pd.Series(values - usual.expected(len(values), rows.times), rows.tasks).dropna()
    return residuals.groupby(level=0).agg(["mean", "var", "count"])
