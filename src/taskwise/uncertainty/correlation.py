"""How the errors of different rows go together, which is what the spread of a total depends on."""

from collections.abc import Callable
from typing import Self

import numpy as np
import pandas as pd
import torch
from pydantic import BaseModel
from torch import Tensor

_PARTNERS = 4  # how many other queries of its episode each one is paired with
_FEWEST_PAIRS = 100
_MOST_BIAS = 0.2  # a larger one comes from a few huge rows, and would drown the other shares


class Correlation(BaseModel, frozen=True):
    """A Gaussian copula. A row's normal score is a sum of independent parts, with these shares of variance.

    What they leave of 1 is the row's own.

    Attributes:
        common: The part that all rows share, such as the error of the model itself.
        time: The part that all tasks share at one time.
        task: The part that a task's rows share.
        near: A further part of each task, whose correlation between two rows is exp(−gap in time / `reach`).
        reach: In the units of the order column.
    """

    common: float = 0.0
    time: float = 0.0
    task: float = 0.0
    near: float = 0.0
    reach: float = 1.0

    @classmethod
    def of(cls, errors: pd.DataFrame, bias: float = 0.0) -> Self:
        """Measure the shares, as mean products of the normal scores of pairs of rows.

        Args:
            errors: The `score`, `fold`, `task`, `episode` and `time` of each held-out query. An episode's
                queries are adjacent and in random order. Without an order column, all times are the same.
            bias: An error that all rows are known to share, in standard deviations.
        """
        ranks = torch.tensor((errors["score"].rank().to_numpy() - 0.5) / len(errors))
        errors = errors.assign(score=torch.special.ndtri(ranks).numpy())
        by_task = errors.groupby("task")["score"].mean()
        # A few folds measure it roughly, and so few tasks cannot have placed the model better than this.
        common = max(_across_tasks(errors, ["fold"]), float(by_task.var(ddof=0)) / len(by_task))
        common += min(bias, _MOST_BIAS, key=abs) ** 2
        time = _across_tasks(errors, ["fold", "time"]) - common if errors["time"].nunique() > 1 else 0.0
        task, near, reach = _within_tasks(errors)
        shares = np.clip([common, time, task - common, near], 0, None)
        common, time, task, near = (shares / max(shares.sum(), 1)).tolist()
        return cls(common=common, time=time, task=task, near=near, reach=reach)


ASSUMED = Correlation(task=0.5)
"""For errors that were not measured. It is the most that a task's unknown level gives after one example."""


class Copula:
    """Draws the correlated normal scores of n rows.

    Args:
        correlations: One for each calibrated size of task.
        sizes: (n,) each row's position among them.
        tasks: (n,) a number for each row's task, counting from 0.
        times: (n,) each row's time.
    """

    def __init__(
        self, correlations: list[Correlation], sizes: np.ndarray, tasks: np.ndarray, times: np.ndarray
    ) -> None:
        table = np.array([[c.common, c.time, c.task, c.near] for c in correlations])
        table = np.column_stack([table, (1 - table.sum(1)).clip(0)])
        self._weights = torch.from_numpy(np.sqrt(table.T[:, sizes])).float()
        self._tasks, self._moments = torch.from_numpy(tasks), torch.from_numpy(pd.factorize(times)[0])
        order = np.lexsort((times, tasks))
        reach = np.array([c.reach for c in correlations])[sizes[order]]
        gaps = np.where(np.diff(tasks[order], prepend=-1) == 0, np.diff(times[order], prepend=0), np.inf)
        self._memory = torch.from_numpy(np.exp(-gaps / reach)).float()
        self._places = torch.from_numpy(np.argsort(order))

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        """Return (count, n) scores, each of which is standard normal by itself."""

        def normal(width: int) -> Tensor:
            return torch.randn(count, width, generator=generator)

        common, time, task, near, own = self._weights
        scores = own * normal(len(own)) + common * normal(1)
        for weight, groups in ((time, self._moments), (task, self._tasks)):
            if weight.any():
                scores += weight * normal(int(groups.max()) + 1)[:, groups]
        return scores + near * self._paths(normal) if near.any() else scores

    def _paths(self, normal: Callable[[int], Tensor]) -> Tensor:
        """Solve xᵢ = φᵢ xᵢ₋₁ + √(1 − φᵢ²) εᵢ for all rows at once, looking twice as far back in each pass."""
        memory, step = self._memory.clone(), 1
        paths = (1 - memory.square()).sqrt() * normal(len(memory))
        while memory.max() > 1e-4:
            paths[:, step:] += memory[step:] * paths[:, :-step]
            memory[step:] = memory[step:] * memory[:-step]
            step *= 2
        return paths[:, self._places]


def _across_tasks(errors: pd.DataFrame, by: list[str]) -> float:
    """Return the mean product of the scores of different tasks, over the pairs that agree in `by`."""
    means = errors.groupby([*by, "task"])["score"].mean()
    groups = means.groupby(by)
    pairs = (groups.size() * (groups.size() - 1)).sum()
    return float(((groups.sum() ** 2).sum() - (means**2).sum()) / pairs) if pairs >= _FEWEST_PAIRS else 0.0


def _within_tasks(errors: pd.DataFrame) -> tuple[float, float, float]:
    """Fit a + b · exp(−gap / reach) to the products of one episode's scores, and return a, b and reach."""
    from scipy.optimize import nnls  # slow to import, and predicting needs none of it

    scores, episodes, times = (errors[name].to_numpy() for name in ("score", "episode", "time"))
    first = np.arange(len(scores)).repeat(_PARTNERS)
    second = first + np.tile(np.arange(_PARTNERS) + 1, len(scores))
    paired = (second < len(scores)) & (episodes[first] == episodes.take(second, mode="clip"))
    first, second = first[paired], second[paired]
    if len(first) < _FEWEST_PAIRS:
        return ASSUMED.task, 0.0, 1.0
    products, gaps = scores[first] * scores[second], np.abs(times[first] - times[second])
    if not np.ptp(gaps):
        return float(products.mean()), 0.0, 1.0
    fits = {
        reach: nnls(np.column_stack([np.ones_like(gaps), np.exp(-gaps / reach)]), products)
        for reach in (gaps.mean() * 2.0 ** np.arange(-5, 3)).tolist()
    }
    reach = min(fits, key=lambda reach: fits[reach][1])
    return *fits[reach][0].tolist(), reach
