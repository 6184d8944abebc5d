"""Calibrated answers. Models, evaluation, reports and the ONNX graph all read their figures from these."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, final

import numpy as np
import torch
from torch import Tensor

from taskwise.likelihoods.prediction import Prediction

LEVELS = np.linspace(0, 1, 101)
"""The levels at which calibration measures percentiles."""

LEVEL = 0.9
"""The usual level of intervals and sets."""

USUAL_EXTENT = 4.0
"""How many standard deviations a target spans, where its range is not known."""


@dataclass(frozen=True)
class Doubt:
    """All that is known, beside the learner's own spread, of how far off some queries may be.

    Calibration measures S sizes of task. The tables lead with that size, and `sizes` picks each query's.

    Attributes:
        sizes: (...) each query's position in the tables.
        temperatures: (S,) the factor on the logits.
        errors: (S, 1 or K, 101) percentiles of a number's absolute error over its spread, or of 1 − the
            true class's probability. Where all tasks share K classes, each class has its own.
        distances: (S, 101) percentiles of the strangeness of inputs that do belong to a class.
        by_spread: False if the errors were measured without spreads, and are in the user's units.
        widening: Each query's factor on the width of its interval, for how far ahead it lies.
        drift: For an input outside the training range, how far its target may have moved from the
            prediction for that reason alone, at the usual level and in widths of the target's range.
    """

    sizes: Tensor
    temperatures: Tensor
    errors: Tensor
    distances: Tensor
    by_spread: bool = True
    widening: Tensor | float = 1.0
    drift: Tensor | None = None

    @classmethod
    def unknown(cls, sizes: Tensor) -> Self:
        """Without calibration, probabilities are the learner's own, and intervals are NaN."""
        percentiles = torch.full((1, len(LEVELS)), torch.nan, dtype=torch.float64)
        return cls(sizes, torch.ones(1, dtype=torch.float64), percentiles[None], percentiles)

    def percentile(self, table: Tensor, level: float) -> Tensor:
        """Interpolate `errors` or `distances` at this level, and return each query's value."""
        position = level * (len(LEVELS) - 1)
        below = min(int(position), len(LEVELS) - 2)
        low, high = table[..., below], table[..., below + 1]
        return (low + (position - below) * (high - low))[self.sizes]


@final
@dataclass(frozen=True)
class NumberDistribution:
    """The distribution of each query's number, whose quantiles are symmetric on the learner's scale.

    Attributes:
        centre: (...) the learner's means.
        unit: (...) what multiplies a percentile of the calibration errors to give an interval's half-width.
        doubt: The calibration.
        decode: Maps the learner's scale to the user's units, and keeps the order.
    """

    centre: Tensor
    unit: Tensor
    doubt: Doubt
    decode: Callable[[Tensor], Tensor]

    @classmethod
    def of(
        cls,
        prediction: Prediction,
        doubt: Doubt,
        decode: Callable[[Tensor], Tensor],
        scale: float,
        extent: float,
    ) -> Self:
        """Calibrate a prediction in units of `scale`, of which the training targets spanned `extent`."""
        centre, spread = prediction.mean[..., 0].double(), prediction.spread if doubt.by_spread else None
        unit = (torch.full_like(centre, 1 / scale) if spread is None else spread) * doubt.widening
        if doubt.drift is not None:  # it is independent of the usual error, so their squares add up
            usual = doubt.percentile(doubt.errors, LEVEL)[..., 0].clamp_min(1e-12)
            unit = (unit.square() + (extent * doubt.drift / usual).square()).sqrt()
        return cls(centre, unit, doubt, decode)

    @property
    def mean(self) -> Tensor:
        """Each query's expected value."""
        return self.decode(self.centre)

    def quantile(self, probability: float) -> Tensor:
        """Return the value that each query's truth stays below with this probability."""
        side = 2 * probability - 1
        error = self.doubt.percentile(self.doubt.errors, abs(side))[..., 0]
        return self.decode(self.centre + float(np.sign(side)) * error * self.unit)

    def interval(self, level: float = LEVEL) -> tuple[Tensor, Tensor]:
        """Return the equal-tailed bounds that hold the truth with the probability `level`."""
        return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)


@final
@dataclass(frozen=True)
class ClassDistribution:
    """The distribution of each query's class.

    Attributes:
        logits: (..., K) after temperature scaling.
        doubt: The calibration.
    """

    logits: Tensor
    doubt: Doubt

    @classmethod
    def of(cls, prediction: Prediction, doubt: Doubt) -> Self:
        """Calibrate a prediction. Drift flattens the probabilities, as it widens an interval."""
        factor = doubt.temperatures[doubt.sizes]
        if doubt.drift is not None:
            factor = factor / (1 + (USUAL_EXTENT * doubt.drift).square()).sqrt()
        return cls(prediction.mean * factor[..., None].to(prediction.mean.dtype), doubt)

    @property
    def mean(self) -> Tensor:
        """The (..., K) probabilities, which are the expected value of the one-hot class."""
        return self.logits.softmax(-1)

    def members(self, level: float = LEVEL) -> Tensor:
        """Return (..., K) conformal sets, never empty, that hold the true class with this probability."""
        probabilities = self.mean
        likeliest = probabilities == probabilities.amax(-1, keepdim=True)
        return (1 - probabilities <= self.doubt.percentile(self.doubt.errors, level)) | likeliest

    def abstains(self, strangeness: Tensor, level: float = LEVEL) -> Tensor:
        """Return which queries are stranger than the share `level` of inputs that belong to a class."""
        return strangeness > self.doubt.percentile(self.doubt.distances, level)


Distribution = NumberDistribution | ClassDistribution
