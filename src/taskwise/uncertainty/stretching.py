"""Calibrating a forecaster that gives quantiles of its own, by stretching their normal scores.

A truth's *score* is the standard normal quantile of the probability that its forecast put below it. If the
forecasts are right, the scores are standard normal. Their *stretch* is how much wider than that they lie.
"""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.compute.randomness import generator
from taskwise.likelihoods.domain import Domain, shaped
from taskwise.uncertainty.quantiles import STEPS, Quantiles

_Z90 = 1.645
_DOUBT = 0.25  # the standard deviation of the logarithm of a stretch, before any backtest
_FURTHEST, _TAIL = 8.0, 0.45  # the largest score, and the mean excess of scores beyond the 99th percentile


def scores_of(quantiles: Tensor, truths: Tensor, domain: Domain) -> np.ndarray:
    """Return each truth's score under its (n, KNOTS) quantiles. Ties, as counts have, are split at random."""
    low, high = domain.cells(domain.nearest(truths))
    slack = 1e-6 * quantiles.abs().amax(1) + 1e-30
    below, above = (_chance_below(end, quantiles) for end in (low - slack, high + slack))
    chances = below + (above - below) * torch.from_numpy(generator(0, "ties").random(len(truths)))
    return torch.special.ndtri(chances).clamp(-_FURTHEST, _FURTHEST).numpy()


def stretch_of(scores: pd.Series, origins: pd.Series, episodes: pd.Series) -> float:
    """Return the factor at which 90% intervals would have held, shrunk towards 1 as far as it is unsure.

    Series share their luck at an origin, and a forecast's steps share theirs. So its sampling variance
    is that between origins, plus what so few forecasts allow. Narrowing needs far more evidence than
    widening, since a calm stretch of the past says little of the rare storms.
    """
    sizes = (scores.abs() / _Z90).clip(lower=0.1)
    measured, by_origin = np.log(sizes.quantile(0.9)), np.log(sizes.groupby(origins).quantile(0.9))
    variance = (by_origin.sem() ** 2 if len(by_origin) > 2 else _DOUBT**2 / 2) + 0.5 / episodes.nunique()
    return float(np.exp(measured * _DOUBT**2 / (_DOUBT**2 + variance * (1 if measured > 0 else 16))))


def stretched(stretch: float) -> Quantiles:
    """Return the distribution of scores that have this stretch."""
    scores = stretch * torch.special.ndtri(torch.from_numpy(STEPS.clip(0.001, 0.999)))
    return Quantiles(scores=scores.round(decimals=6).tolist(), tails=(stretch * _TAIL,) * 2)


def _chance_below(values: Tensor, quantiles: Tensor) -> Tensor:
    scores = torch.zeros_like(values)
    for power in range(1, 14):
        scores += _FURTHEST * 0.5**power * torch.where(shaped(scores, quantiles) < values, 1, -1)
    return torch.special.ndtr(scores)
