"""The values that a number can take, and the shapes of its errors, such as their skew near a bound."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from taskwise.likelihoods.prediction import SCORES

_MOST_SKEW = 4.0  # a log-normal that varies more than this has hardly any mass near its mean
_MOST_SPREAD = 1.5  # times the mean; past this a log-normal's 95th percentile hardly grows with its spread
_KNEE = 2.0  # the score beyond which the long tail is straight, or a few outliers would make it explode
_LEAST_SKEW = 1e-4  # the formulas divide by the skew, and are as good as linear here


@dataclass(frozen=True)
class Domain:
    """The possible values of a target, in the user's units.

    Attributes:
        lower: The least value, as `upper` is the greatest.
        whole: Whether only whole numbers occur.
    """

    lower: float = -math.inf
    upper: float = math.inf
    whole: bool = False

    @property
    def is_bounded(self) -> bool:
        """Whether it has a bound on either side."""
        return math.isfinite(self.lower) or math.isfinite(self.upper)

    def nearest(self, values: Tensor) -> Tensor:
        """Return the possible value that is nearest to each of these."""
        return ((values + 0.5).floor() if self.whole else values).clamp(self.lower, self.upper)

    def cells(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Return the ends of the range of numbers whose `nearest` possible value is each of these."""
        half = 0.5 if self.whole else 0.0
        low, high = values - half, values + half
        slack = 1e-6 * (self.upper - self.lower) if math.isfinite(self.upper - self.lower) else 0.0
        return (  # the slack allows for targets that have been through single precision
            low.masked_fill(low <= self.lower + slack, -torch.inf),
            high.masked_fill(high >= self.upper - slack, torch.inf),
        )

    def capped(self, mean: Tensor, spread: Tensor, usual: Tensor | float) -> Tensor:
        """Limit a spread to a multiple of its mean's distance from a bound, plus the `usual` spread.

        An amount's quantile at p is at most mean / (1 − p) (Markov's inequality). A far larger spread comes
        from a tail beyond all useful quantiles, and must not set their scale.
        """
        room = (mean - self.lower).minimum(self.upper - mean).clamp_min(0)
        return spread.minimum(_MOST_SPREAD * room + usual)

    def skew(self, mean: Tensor, deviation: Tensor) -> Tensor:
        """Return deviation / (mean − lower) − deviation / (upper − mean), with each term capped.

        For an amount this is the coefficient of variation. It is about half the skewness of a gamma or a
        beta distribution with this mean and deviation, and a third of a log-normal's.
        """
        least = deviation / _MOST_SKEW + 1e-30
        return deviation / (mean - self.lower).maximum(least) - deviation / (self.upper - mean).maximum(least)


def skewed(scores: Tensor, skew: Tensor) -> Tensor:
    """Map standard normal scores z to (exp(σz − σ²/2) − 1) / c, where c is the `skew` and σ² = log(1 + c²).

    That is a shifted log-normal with mean 0 and variance 1, whose long tail has the sign of c. Far out in
    that tail, the map goes on along its tangent.
    """
    skew, sigma = log_normal(skew)
    power, knee = sigma * scores, sigma.abs() * _KNEE
    ratio = (power.minimum(knee) - sigma.square() / 2).exp() * (1 + (power - knee).clamp_min(0))
    return (ratio - 1) / skew


def shaped(scores: Tensor, shape: Tensor) -> Tensor:
    """Map (...) standard normal scores along the lines between (..., KNOTS) quantiles, and beyond them."""
    knots, shape = (
        scores.new_tensor(SCORES),
        shape.expand(*torch.broadcast_shapes(scores.shape, shape.shape[:-1]), -1),
    )
    scores = scores.expand(shape.shape[:-1])
    below = (scores[..., None] > knots[1:-1]).sum(-1)
    low, high = (shape.gather(-1, below[..., None] + step)[..., 0] for step in (0, 1))
    return low + (high - low) * (scores - knots[below]) / (knots[below + 1] - knots[below])


def unskewed(errors: Tensor, skew: Tensor) -> Tensor:
    """Invert `skewed`. An error that it cannot reach gets a very large score, and ±∞ stays as it is."""
    skew, sigma = log_normal(skew)
    power, knee = (1 + skew * errors).clamp_min(1e-6).log() + sigma.square() / 2, sigma.abs() * _KNEE
    scores = (power.minimum(knee) + (power - knee).clamp_min(0).expm1()) / sigma
    return scores.where(errors.isfinite(), errors)


def log_normal(skew: Tensor) -> tuple[Tensor, Tensor]:
    """Return the c and the σ of `skewed`, which have the same sign and are never 0."""
    skew = skew.masked_fill(skew.abs() < _LEAST_SKEW, _LEAST_SKEW)
    return skew, skew * ((1 + skew.square()).log() / skew.square()).sqrt()
