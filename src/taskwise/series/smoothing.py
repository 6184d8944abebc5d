"""The experts for level and trend, at every origin of a series at once.

Exponential smoothing is a weighted mean of the past, so it is a product with a triangular matrix. Its weights
fall by observation and not by step, which lets it pass over gaps. Slopes are per step.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

RATES = (1.0, 0.7, 0.45, 0.25, 0.12, 0.05, 0.015, 0.0)
"""The share of a level that its latest observation gets. At 0 the level is the plain mean."""

MEDIAN_OF = 5
"""The last of the A levels is the median of so many observations, which an outlier does not move."""

LEVELS = len(RATES) + 1


class Trend(NamedTuple):
    """One way to estimate a slope and to continue it.

    Attributes:
        decay: The weight of an observation, relative to the one after it.
        by_regression: Whether the slope is a least-squares line's. Otherwise it is the mean change.
        damping: The share of the slope that is left after each step ahead.
    """

    decay: float
    by_regression: bool
    damping: float


OWN_TRENDS = {
    "its long-run trend": Trend(0.99, True, 0.999),
    "its mean change": Trend(0.97, False, 0.995),
    "its recent trend, damped": Trend(0.88, True, 0.95),
    "its latest changes, strongly damped": Trend(0.65, False, 0.82),
}
TRENDS = ["no trend", *OWN_TRENDS, "the panel's growth"]
"""The J trends, in order."""

_DAMPING = [0.5, *(trend.damping for trend in OWN_TRENDS.values()), 0.99]


@dataclass(frozen=True)
class Smoothed:
    """The experts' states at O origins.

    Attributes:
        levels: (B, ..., A, O) each smoothed level.
        lags: (B, A, O) how many steps before the origin each level stands, on average.
        slopes: (B, ..., J, O) each trend's change per step.
    """

    levels: Tensor
    lags: Tensor
    slopes: Tensor

    @classmethod
    def of(cls, values: Tensor, times: Tensor, mask: Tensor, growth: Tensor, origins: int) -> Self:
        """Smooth the observations, and keep the states at the last few.

        Args:
            values: (B, G, W) G versions of each series' W observations.
            times: (B, W) their steps.
            mask: (B, W), false for the padding at the start.
            growth: (B,) the panel's change per step, as a share of the level.
            origins: How many of the last observations to keep the state at.
        """
        times, mask, last = times[:, None], mask[:, None], values[..., -1:]
        values = values - last  # which keeps the slopes' sums from cancelling
        means = smoothed(torch.cat([values, times], 1), mask, [1 - rate for rate in RATES], origins)
        recent = pad(values.masked_fill(~mask, torch.nan), (MEDIAN_OF - 1, 0), value=torch.nan)
        medians = recent.unfold(2, MEDIAN_OF, 1)[:, :, -origins:].nanmedian(3).values.nan_to_num()
        levels = torch.cat([means[:, :-1], medians[:, :, None]], 2) + last[..., None]
        lags = times[..., -origins:] - means[:, -1]
        lags = torch.cat([lags, (mask.cumsum(2)[..., -origins:] - 1).clamp(0, MEDIAN_OF - 1) / 2], 1)
        own = [_slopes(trend, values, times, mask, origins) for trend in OWN_TRENDS.values()]
        shared = growth[:, None, None] * levels[:, :, 2].clamp_min(0)
        return cls(levels, lags, torch.stack([torch.zeros_like(shared), *own, shared], 2))


def smoothed(values: Tensor, mask: Tensor, decays: list[float], origins: int) -> Tensor:
    """Return the (..., decays, origins) exponentially weighted means of (..., W) values up to each origin."""
    places = torch.arange(values.shape[-1], device=values.device)
    ages = places[-origins:] - places[:, None]
    weights = values.new_tensor(decays)[:, None] ** ages[:, None].clamp_min(0) * (ages[:, None] >= 0)
    weights = weights.masked_fill(weights < 1e-10, 0).flatten(1)  # denormal numbers are slow
    means = (values * mask) @ weights / (mask.to(values.dtype) @ weights).clamp_min(1e-9)
    return means.unflatten(-1, (len(decays), -1))


def carried(ahead: Tensor) -> Tensor:
    """Return (..., J) how many times each trend's slope is added over so many steps: φ + φ² + … + φʰ."""
    damping = ahead.new_tensor(_DAMPING)
    return damping * (1 - (ahead[..., None] * damping.log()).exp()) / (1 - damping)


def _slopes(trend: Trend, values: Tensor, times: Tensor, mask: Tensor, origins: int) -> Tensor:
    def mean(of: Tensor, where: Tensor) -> Tensor:
        return smoothed(of, where, [trend.decay], origins)[..., 0, :]

    if trend.by_regression:
        when = mean(times, mask)
        variance = (mean(times.square(), mask) - when.square()).clamp_min(0)
        return (mean(values * times, mask) - when * mean(values, mask)) / (variance + 1)
    follows = pad(mask[..., :-1], (1, 0))
    changes, gaps = (mean(pad(x.diff(), (1, 0)), follows) for x in (values, times))
    count = follows.cumsum(2)[..., -origins:]
    return changes / gaps.clamp_min(1) * count / (count + 1)
