"""Rough functions of one column that all tasks share, each chosen and smoothed by cross-validation.

A *curve* adds f(xᵢ) to a prediction, or f(xᵢ) · xⱼ, which lets the slope on one column vary along another.
Its values at the column's ascending *knots* have a stationary AR(1) prior. With a correlation of 0 they are
the crossed random effects of a category, and with one near 1 they are a random walk.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from taskwise.solvers.effects import less_task_means

Prior = tuple[float, float]
"""The correlation between neighbouring knots, and the *penalty*: the noise's variance over the curve's."""

_PRIORS = list(product((0.0, 0.6, 0.9, 0.98, 0.997), 4.0 ** np.arange(-3, 6)))
_SCREENING_PRIORS = [(0.0, 4.0), (0.0, 64.0), (0.9, 1.0), (0.9, 16.0), (0.9, 256.0), (0.997, 16.0)]
_MOST_CURVES = 6  # plain ones, and as many varying slopes
_MOST_KNOTS_OF_A_SLOPE = 1000
_SWEEPS = 2


@dataclass(frozen=True)
class Knots:
    """Some ascending `values` of a `column`, and for each of n rows the index of the nearest, as `codes`."""

    column: int
    values: np.ndarray
    codes: np.ndarray

    @classmethod
    def of(cls, inputs: np.ndarray, column: int, most: int) -> Self:
        """Take every value of the column or, if there are over `most`, evenly spaced quantiles."""
        cells = inputs[:, column]
        if len(values := np.unique(cells)) > most:
            values = np.unique(np.quantile(cells, np.linspace(0, 1, most), method="nearest"))
        return cls(column, values, np.searchsorted((values[1:] + values[:-1]) / 2, cells))


@dataclass
class Curve:
    """One term of the model, as each of K fits has it.

    Attributes:
        knots: Where it is held.
        times: The column that multiplies it. One past the last stands for a constant.
        prior: How smooth and how large it is expected to be.
        heights: (K, knots) its values.
    """

    knots: Knots
    times: int
    prior: Prior
    heights: np.ndarray


def smoothed(sums: np.ndarray, counts: np.ndarray, prior: Prior) -> np.ndarray:
    """Return posterior means at (..., knots), given each knot's sum of residuals and its count of rows.

    The prior's precision is tridiagonal, so all the curves are solved as one such system, in linear time.
    """
    from scipy.linalg.lapack import dptsv  # slow to import, and prediction does not need it

    correlation, penalty = prior
    scale = penalty / (1 - correlation**2)
    diagonal, beside = counts + scale * (1 + correlation**2), np.full(sums.shape, -scale * correlation)
    diagonal[..., [0, -1]] -= scale * correlation**2
    beside[..., -1] = 0
    return dptsv(diagonal.ravel(), beside.ravel()[:-1], sums.ravel())[2].reshape(sums.shape)


class Backfitting:
    """Adds curves to K fits at once. Fit k leaves out fold k, and the last fit has all the rows.

    Args:
        inputs: (n, d) standardised columns.
        residuals: (n, K) what each fit has yet to explain.
        tasks: (n,) each row's task. A task has a random intercept, and lies in one fold.
        folds: (n,) each row's fold.
        task_shrinkage: As in `Effects`.
        weights: (n,) each row's precision, if they differ.

    Attributes:
        curves: Those that were kept.
        fitted: (n, K) their sum at every row.
    """

    def __init__(
        self,
        inputs: np.ndarray,
        residuals: np.ndarray,
        tasks: np.ndarray,
        folds: np.ndarray,
        task_shrinkage: float,
        weights: np.ndarray | None = None,
    ) -> None:
        self._inputs = np.pad(inputs.astype(float), ((0, 0), (0, 1)), constant_values=1)
        self._residuals, self._tasks, self._folds = residuals, tasks, folds
        self._task_shrinkage = task_shrinkage
        self._weights = np.ones(len(tasks)) if weights is None else weights
        self.curves: list[Curve] = []
        self.fitted = np.zeros_like(residuals)

    def grow(self, knots: list[Knots]) -> Self:
        """Add the plain curves that help on held-out tasks, and then the varying slopes on their knots.

        There are far more slopes to try, so one must be surer to be kept.
        """
        self._add_best([(each, [self._inputs.shape[1] - 1]) for each in knots], errors=1)
        used = np.flatnonzero(self._inputs[:, :-1].any(0)).tolist()
        along = [curve.knots for curve in self.curves if len(curve.knots.values) <= _MOST_KNOTS_OF_A_SLOPE]
        self._add_best([(each, [j for j in used if j != each.column]) for each in along], errors=2)
        return self

    def _add_best(self, options: list[tuple[Knots, list[int]]], errors: int) -> None:
        """Try the most promising options in turn, and keep each whose gain is so many standard errors."""
        left = self._left(self.fitted)
        screened = [
            (gain, knots, column)
            for knots, times in options
            if times
            for gain, column in zip(
                self._totals(knots, times, left).gains(_SCREENING_PRIORS).max(0), times, strict=True
            )
        ]
        for _, knots, column in sorted(screened, key=lambda option: -option[0])[:_MOST_CURVES]:
            totals = self._totals(knots, [column], self._left(self.fitted))
            prior = _PRIORS[totals.gains(_PRIORS).argmax()]
            curve = Curve(knots, column, prior, smoothed(totals.sums[0], totals.counts[0], prior))
            fitted = self.fitted + self._at_rows(curve)
            gains = self._held_out_losses(self.fitted) - self._held_out_losses(fitted)
            if gains.mean() > errors * gains.std() / np.sqrt(len(gains)):
                self.curves, self.fitted = [*self.curves, curve], fitted
        for _, curve in product(range(_SWEEPS), self.curves):
            totals = self._totals(curve.knots, [curve.times], self._left(self.fitted))
            sums, counts = totals.sums[0], totals.counts[0]
            self.fitted -= self._at_rows(curve)
            curve.heights = smoothed(sums + counts * curve.heights, counts, curve.prior)
            self.fitted += self._at_rows(curve)

    def _totals(self, knots: Knots, times: list[int], left: np.ndarray) -> "_Totals":
        from scipy.sparse import csc_array

        (rows, fits), size, by = left.shape, len(knots.values), self._inputs[:, times]
        cells = self._folds * size + knots.codes
        add_up = csc_array((self._weights, cells, np.arange(rows + 1)), (fits * size, rows))
        sums = np.stack([(add_up @ (by * each[:, None])).T for each in left.T], 1)
        sums, counts = sums.reshape(-1, fits, fits, size), (add_up @ by**2).T.reshape(-1, fits, size)
        held = sums[:, np.arange(fits), np.arange(fits)]
        return _Totals(sums.sum(2) - held, counts.sum(1, keepdims=True) - counts, held, counts)

    def _left(self, fitted: np.ndarray) -> np.ndarray:
        return less_task_means(self._residuals - fitted, self._tasks, self._task_shrinkage, self._weights)

    def _at_rows(self, curve: Curve) -> np.ndarray:
        return curve.heights.T[curve.knots.codes] * self._inputs[:, [curve.times]]

    def _held_out_losses(self, fitted: np.ndarray) -> np.ndarray:
        """Return each task's squared error, less what its intercept explains, in the fit without it."""
        own = np.take_along_axis(self._left(fitted) * (self._residuals - fitted), self._folds[:, None], 1)
        return np.bincount(self._tasks, self._weights * own[:, 0])


@dataclass(frozen=True)
class _Totals:
    """(J, K, knots) sums of residual · xⱼ and of xⱼ², over each fit's own rows and its held-out ones."""

    sums: np.ndarray
    counts: np.ndarray
    held_sums: np.ndarray
    held_counts: np.ndarray

    def gains(self, priors: Iterable[Prior]) -> np.ndarray:
        """Return, as (priors, J), by at least how much each curve would cut the held-out squared error."""
        curves = (smoothed(self.sums, self.counts, prior) for prior in priors)
        return np.stack([(f * (2 * self.held_sums - f * self.held_counts)).sum((1, 2)) for f in curves])
