"""Calibrated answers. Models, evaluation, reports and the ONNX graph all read their figures from these."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, final

import numpy as np
import torch
from torch import Tensor

from taskwise.likelihoods.domain import shaped, skewed
from taskwise.likelihoods.prediction import Prediction

if TYPE_CHECKING:
    from taskwise.likelihoods.number import Numeric

LEVELS = np.linspace(0, 1, 101)
"""The levels at which calibration measures percentiles."""

_FAR = 0.005 / 2.0 ** np.arange(1, 15)
PROBABILITIES = np.sort(np.concatenate([np.linspace(0, 1, 201), _FAR, 1 - _FAR]))
"""The probabilities at which a number's quantiles are tabulated. They are linear in between."""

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
        errors: (S, 1 or K, 101) percentiles of 1 − the true class's probability. Where all tasks share K
            classes, each class has its own.
        distances: (S, 101) percentiles of the strangeness of inputs that do belong to a class.
        scores: (S, P) the quantiles of a number's score, at `PROBABILITIES`. See `NumberDistribution`.
        factors: (S,) the factor on a number's spread.
        skews: (S,) the factor on `Domain.skew`, or None if all are 0.
        usual_spreads: (S,) as for `Domain.capped`, or None if spreads are not capped.
        by_spread: False if the errors were measured without spreads, and are in the user's units.
        widening: Each query's factor on the width of its interval, for its horizon and its weight.
        drift: For an input outside the training range, how far its target may have moved from the
            prediction for that reason alone, at the usual level and in widths of the target's range.
    """

    sizes: Tensor
    temperatures: Tensor
    errors: Tensor
    distances: Tensor
    scores: Tensor
    factors: Tensor
    skews: Tensor | None = None
    usual_spreads: Tensor | None = None
    by_spread: bool = True
    widening: Tensor | float = 1.0
    drift: Tensor | None = None

    @classmethod
    def unknown(cls, sizes: Tensor) -> Self:
        """Without calibration, probabilities are the learner's own, and intervals are NaN."""
        percentiles, scores = (
            torch.full((1, len(grid)), torch.nan, dtype=torch.float64) for grid in (LEVELS, PROBABILITIES)
        )
        ones = torch.ones(1, dtype=torch.float64)
        return cls(sizes, ones, percentiles[None], percentiles, scores, ones)

    def score(self, probability: float | Tensor) -> Tensor:
        """Interpolate `scores` at one probability or at one for each query, and return each query's value."""
        position = np.interp(probability, PROBABILITIES, np.arange(len(PROBABILITIES)))
        if not isinstance(probability, Tensor):
            return _between(self.scores, float(position))[self.sizes]
        places, fractions = torch.from_numpy(position).floor(), torch.from_numpy(position % 1)
        places = places.long() + self.sizes * len(PROBABILITIES)
        low, steps = self.scores, self.scores.diff(append=self.scores[:, -1:])
        return low.take(places) + fractions * steps.take(places)

    def percentile(self, table: Tensor, level: float) -> Tensor:
        """Interpolate `errors` or `distances` at this level, and return each query's value."""
        return _between(table, level * (len(LEVELS) - 1))[self.sizes]


def _between(table: Tensor, position: float) -> Tensor:
    below = min(int(position), table.shape[-1] - 2)
    low, high = table[..., below], table[..., below + 1]
    return low + (position - below) * (high - low)


@final
@dataclass(frozen=True)
class NumberDistribution:
    """The distribution of each query's number.

    Its quantile at p is centre + unit · skewed(score(p)), decoded and moved to the nearest possible value.
    The scores' quantiles come from calibration, and are the same for all tasks of one size. A forecaster
    gives each query a shape of its own, and then `shaped` takes the place of `skewed`.

    Attributes:
        centre: (...) the learner's means.
        unit: (...) about the standard deviation of each error, on the learner's scale.
        skew: (...) as for `skewed`, or None if it is 0.
        doubt: The calibration.
        likelihood: Maps the learner's scale to the user's units.
        shape: (..., KNOTS) as in `Prediction`.
    """

    centre: Tensor
    unit: Tensor
    skew: Tensor | None
    doubt: Doubt
    likelihood: "Numeric"
    shape: Tensor | None = None

    @classmethod
    def of(cls, prediction: Prediction, doubt: Doubt, likelihood: "Numeric") -> Self:
        """Calibrate a prediction of targets that this likelihood has encoded."""
        centre, spread = prediction.mean[..., 0].double(), prediction.spread if doubt.by_spread else None
        spread = torch.full_like(centre, 1 / likelihood.scale) if spread is None else spread
        domain, scale = likelihood.domain, likelihood.scale
        mean = centre * scale + likelihood.mean
        if doubt.usual_spreads is not None:
            spread = domain.capped(mean, spread.double() * scale, doubt.usual_spreads[doubt.sizes]) / scale
        unit = spread * doubt.widening * doubt.factors[doubt.sizes]
        skew = None if doubt.skews is None else doubt.skews[doubt.sizes] * domain.skew(mean, unit * scale)
        if doubt.drift is not None:  # it is symmetric and independent, so variances and third moments add up
            usual = ((doubt.score((1 + LEVEL) / 2) - doubt.score((1 - LEVEL) / 2)) / 2).clamp_min(1e-12)
            wider = (unit.square() + (likelihood.extent * doubt.drift / usual).square()).sqrt()
            unit, skew = wider, None if skew is None else skew * (unit / wider.clamp_min(1e-30)) ** 3
        return cls(centre, unit, skew, doubt, likelihood, prediction.shape)

    @property
    def mean(self) -> Tensor:
        """Each query's expected value."""
        return self.likelihood.decode(self.centre)

    def quantile(self, probability: float | Tensor) -> Tensor:
        """Return the value that each query's truth stays at or below with this probability."""
        score = self.doubt.score(probability)
        error = score if self.skew is None else skewed(score, self.skew)
        error = error if self.shape is None else shaped(score, self.shape)
        return self.likelihood.domain.nearest(self.likelihood.decode(self.centre + self.unit * error))

    def cdf(self, values: Tensor) -> Tensor:
        """Return the chance that each query's truth is at most its value, by bisecting the quantiles."""
        chances = torch.zeros_like(self.centre)
        for power in range(1, 25):
            chances += (self.quantile(chances + 0.5**power) <= values) * 0.5**power
        return chances.masked_fill(self.quantile(1.0) <= values, 1)

    def crps(self, truths: Tensor) -> Tensor:
        """Return the continuous ranked probability score, which is twice the mean pinball loss."""
        total, steps = torch.zeros_like(self.centre), 50
        for probability in ((np.arange(steps) + 0.5) / steps).tolist():
            misses = truths - self.quantile(probability)
            total += torch.maximum(probability * misses, (probability - 1) * misses)
        return 2 * total / steps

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
