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
import scipy  # loads its slow subpackages only once they are used

from taskwise.uncertainty.variation import Variation

_LEAST_VARIANCE = 0.01  # of a task's difference, as a share of one row's variance
_TASK_TOLERANCE = 1.0  # one task may move by this many standard deviations, as tasks do change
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
        tasks: The numbers of the tasks that have values. The other arrays have an entry for each.
        sizes: Each task's difference, as `errors` are their standard errors.
        shots: How many of each task's support rows have a value.
    """

    size: float
    error: float
    plain: float
    tasks: np.ndarray
    sizes: np.ndarray
    errors: np.ndarray
    shots: np.ndarray

    @classmethod
    def of(
        cls,
        usual: Variation,
        values: np.ndarray,
        rows: Placed,
        support: tuple[np.ndarray, Placed] | None = None,
    ) -> Self:
        """Measure the shift of the `values` of these rows, of which one at least is not NaN."""
        known = ~np.isnan(values)
        tasks, places = np.unique_inverse(rows.tasks[known])
        counts, means, scatters = _by_task(usual, values, rows, tasks)
        shots, before, _ = _by_task(usual, *(support or (values[:0], Placed(tasks[:0]))), tasks)
        own = usual.noise + usual.moment
        borrowed = usual.task * shots / ((usual.task + usual.stretch) * shots + own + 1e-12)
        sizes = means - borrowed * before
        unknown = usual.task * (1 - borrowed) + usual.stretch + _LEAST_VARIANCE * usual.total + 1e-12
        precisions = 1 / (unknown + usual.noise / counts)
        weights = precisions / precisions.sum()
        size = weights @ sizes
        between = weights**2 @ (sizes - size) ** 2 * len(tasks) / max(len(tasks) - 1, 1)
        variance = max(1 / precisions.sum(), between) + usual.error * (1 - weights @ borrowed) ** 2
        shared = 0.0
        if rows.times is not None:
            times, moments = np.unique_inverse(rows.times[known])
            shares = np.bincount(moments, (weights / counts)[places])
            beyond = float(shares[times > usual.trend[-1][0]].sum()) if usual.trend else 0
            shared = usual.moment * float(shares @ shares) + usual.wander * beyond**2
        errors = np.sqrt(unknown + shared + usual.error + scatters.clip(own) / counts)
        return cls(size, (variance + shared) ** 0.5, weights @ means, tasks, sizes, errors, shots)

    def chance(self, tolerance: float, sides: int) -> float:
        """Return the p-value of a rise by more than the tolerance or, with two `sides`, of a move."""
        size = abs(self.size) if sides == 2 else self.size
        return min(1.0, sides * float(scipy.special.ndtr((tolerance - size) / self.error)))

    def task_chances(self, tested: np.ndarray) -> np.ndarray:
        """Return the p-value of a far move in each task's standard scores, times the number `tested`."""
        chances = 2 * scipy.special.ndtr((_TASK_TOLERANCE - np.abs(self.sizes)) / self.errors)
        return np.where(tested, tested.sum() * chances, 1).clip(max=1)

    def leading_tasks(self) -> np.ndarray:
        """List the tasks that have clearly moved the way that all have, the furthest first."""
        scores = np.sign(self.size) * self.sizes / self.errors
        return self.tasks[np.argsort(-scores)[: (scores > _STANDS_OUT).sum()]]


def _by_task(usual: Variation, values: np.ndarray, rows: Placed, tasks: np.ndarray) -> list[np.ndarray]:
    """Return the count, the mean and the variance of each task's residuals, or zeros where it has none."""
    residuals = values - usual.expected(len(values), rows.times)
    known = ~np.isnan(residuals)
    counts, sums, squares = (
        np.bincount(rows.tasks[known], residuals[known] ** power, tasks[-1] + 1)[tasks] for power in range(3)
    )
    means = sums / counts.clip(1)
    return [counts, means, (squares - sums * means) / (counts - 1).clip(1)]
