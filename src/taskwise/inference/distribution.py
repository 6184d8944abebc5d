"""The distribution that users get: NumPy in and out, in the target's own units."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from numbers import Integral, Real
from typing import Any, final

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.data.rows import Rows
from taskwise.data.task_keys import TaskKeys
from taskwise.errors import TaskwiseError, warn
from taskwise.likelihoods.distribution import NumberDistribution
from taskwise.uncertainty.calibration import Calibration
from taskwise.uncertainty.correlation import ASSUMED, Copula

_MOST_SAMPLED = 500_000_000  # numbers, which take 4 GB
_CHUNK = 1_000_000  # numbers that are drawn at a time
_TOTAL_DRAWS = (200, 10_000)  # the fewest and the most samples behind a total


class Distribution(ABC):
    """The calibrated distribution of n numbers. `Model.predict_distribution` makes one.

    A row that the model could not answer is NaN throughout, and so is any total that includes it.

    >>> import taskwise
    >>> model = taskwise.fit("sine", steps=20).adapt(([0.0, 1.0, 2.0], [0.0, 0.8, 0.9]))
    >>> answer = model.predict_distribution([0.5, 1.5, 2.5])
    >>> answer.quantile([0.05, 0.95]).shape, answer.total(["a", "a", "b"]).keys.tolist()
    ((3, 2), ['a', 'b'])

    Attributes:
        mean: The (n,) expected values, which `Model.predict` gives.
        keys: What the n numbers belong to: the rows' positions, or the groups of a total.
    """

    mean: np.ndarray
    keys: np.ndarray

    def __len__(self) -> int:
        return len(self.mean)

    def __repr__(self) -> str:
        return f"Distribution(mean={np.array2string(self.mean, precision=4, threshold=6, separator=', ')})"

    def quantile(self, probability: float | Sequence[float]) -> np.ndarray:
        """Give the (n,) values that the truths stay at or below with this `probability`.

        A list of k probabilities gives (n, k) values, which never cross.
        """
        each = [self._blanked(self._quantile(p)) for p in probabilities(probability, "quantile")]
        return np.stack(each, 1) if np.ndim(probability) else each[0]

    def cdf(self, value: Any) -> np.ndarray:
        """Give the (n,) chances that the truths are at most this `value`, which is a number or n of them."""
        try:
            values = np.broadcast_to(np.asarray(value, dtype=float), len(self))
        except (TypeError, ValueError):
            raise TaskwiseError(f"cdf takes one number, or one for each of the {len(self):,} rows.") from None
        return np.where(np.isnan(values), np.nan, self._blanked(self._cdf(values)))

    def sample(self, count: int = 1, seed: int = 0) -> np.ndarray:
        """Draw (count, n) joint samples, in which the rows' errors are correlated as held-out ones were.

        Args:
            count: How many to draw.
            seed: The same seed gives the same samples of the same rows.
        """
        if not (isinstance(count, Integral) and count > 0 and isinstance(seed, Integral)):
            raise TaskwiseError(
                f"sample takes a whole count from 1 up and a whole seed, not {count} and {seed}."
            )
        if (numbers := int(count) * len(self)) > _MOST_SAMPLED:
            raise TaskwiseError(
                f"{count:,} samples of {len(self):,} rows would take {numbers * 8e-9:,.0f} GB of memory. "
                f"Draw at most {_MOST_SAMPLED // len(self):,} at a time with different seeds, or use total "
                "or quantile."
            )
        samples, done = np.empty((count, len(self))), 0
        for draws in self._draws(int(count), int(seed) % 2**63):
            samples[done : done + len(draws)] = draws.numpy()
            done += len(draws)
        return self._blanked(samples)

    def total(self, groups: Any = None) -> "Distribution":
        """Give the distribution of each group's sum, in the sorted order of its `keys`.

        The means are exact. Quantiles and chances come from joint samples: 10,000 of up to 100 rows,
        1,000 of 10,000 rows, and never fewer than 200.

        Args:
            groups: Each row's group, or a DataFrame whose columns name it together. By default, all the rows.
        """
        columns = pd.DataFrame(np.zeros(len(self), int) if groups is None else _columns(groups))
        if len(columns) != len(self):
            raise TaskwiseError(
                f'total takes the group of each of the {len(self):,} rows, as in total(rows["region"]).'
            )
        grouped = columns.groupby(list(columns), dropna=False, observed=True)
        return _Totals(self, grouped.ngroup().to_numpy(), grouped.size().index.to_numpy())

    @abstractmethod
    def _quantile(self, probability: float) -> np.ndarray: ...

    @abstractmethod
    def _cdf(self, values: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _draws(self, count: int, seed: int) -> Iterator[Tensor]:
        """Yield so many joint samples, a few at a time."""

    @property
    @abstractmethod
    def _rows(self) -> int:
        """How many rows are drawn for one sample."""

    def _blanked(self, values: np.ndarray) -> np.ndarray:
        values[..., np.isnan(self.mean)] = np.nan
        return values


@final
class RowDistribution(Distribution):
    """The distribution of each query's target.

    Args:
        answer: The calibrated answers.
        calibration: What they were calibrated with.
        rows: The encoded queries. Those with a problem get no number.
        ids: Each query's task id, if they have any. Tasks without support are told apart by it.
    """

    def __init__(self, answer: NumberDistribution, calibration: Calibration, rows: Rows, ids: Any) -> None:
        self._answer, self._correlations, self._times = answer, calibration.correlations, rows.times
        self._ids = ids if ids is not None and len(ids) == len(rows) else rows.tasks
        self.mean, self.keys = answer.mean.numpy().copy(), np.arange(len(rows))
        self.mean[list(rows.problems)] = np.nan

    def _quantile(self, probability: float) -> np.ndarray:
        return self._answer.quantile(probability).numpy()

    def _cdf(self, values: np.ndarray) -> np.ndarray:
        return self._answer.cdf(torch.tensor(values)).numpy()

    def _draws(self, count: int, seed: int) -> Iterator[Tensor]:
        generator, most = torch.Generator().manual_seed(seed), max(1, _CHUNK // len(self))
        for start in range(0, count, most):
            scores = self._copula.draw(min(most, count - start), generator)
            yield self._answer.quantile(torch.special.ndtr(scores.double()))

    @property
    def _rows(self) -> int:
        return len(self)

    @cached_property
    def _copula(self) -> Copula:
        if self._correlations is None:
            warn(
                "This model has not measured how the errors of a task's rows go together, so samples and "
                f"totals take a cautious correlation of {ASSUMED.task}. A new fit with held-out tasks "
                "measures it."
            )
        correlations = self._correlations or [ASSUMED] * len(self._answer.doubt.scores)
        times = np.zeros(len(self)) if self._times is None else np.nan_to_num(self._times)
        tasks = pd.factorize(TaskKeys.of(self._ids), use_na_sentinel=False)[0]
        return Copula(correlations, self._answer.doubt.sizes.numpy(), tasks, times)


@final
class _Totals(Distribution):
    """The sums of the `parts`, each of which is in the group at that position among the `keys`."""

    def __init__(self, parts: Distribution, groups: np.ndarray, keys: np.ndarray) -> None:
        self._parts, self._groups = parts, torch.tensor(groups)
        self.mean, self.keys = np.bincount(groups, parts.mean, len(keys)), keys

    def _quantile(self, probability: float) -> np.ndarray:
        return self._sorted[int(probability * len(self._sorted))].copy()

    def _cdf(self, values: np.ndarray) -> np.ndarray:
        return (self._sorted <= values).mean(0)

    def _draws(self, count: int, seed: int) -> Iterator[Tensor]:
        for draws in self._parts._draws(count, seed):
            yield draws.new_zeros(len(draws), len(self)).index_add_(1, self._groups, draws)

    @property
    def _rows(self) -> int:
        return self._parts._rows

    @cached_property
    def _sorted(self) -> np.ndarray:
        samples = self.sample(int(np.clip(100_000 / self._rows**0.5, *_TOTAL_DRAWS)))
        samples.sort(0)
        return samples


def probabilities(given: Any, noun: str) -> list[float]:
    """Return one probability or several as a list, and refuse anything else. Messages call each a `noun`."""
    values = np.ravel(given).tolist() or [given]
    for value in values:
        if not (isinstance(value, Real) and 0 < float(value) < 1):
            raise TaskwiseError(f"The {noun} is a probability between 0 and 1, such as 0.9, and not {value}.")
    return values


def _columns(groups: Any) -> pd.DataFrame:
    table = pd.DataFrame([groups] if np.ndim(groups) == 0 else groups).reset_index(drop=True)
    return table.set_axis(range(table.shape[1]), axis=1)
