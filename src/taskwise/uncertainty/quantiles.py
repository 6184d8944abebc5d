"""Calibrating a number's whole distribution on held-out errors.

An error is divided by its row's spread and freed of its row's skew, which leaves a *score*. The scores of
all rows share one distribution, whose quantiles are measured here. `NumberDistribution` goes the other way.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch
from pydantic import BaseModel
from torch import Tensor

from taskwise.compute.randomness import generator
from taskwise.likelihoods.distribution import LEVELS, PROBABILITIES
from taskwise.likelihoods.domain import Domain, skewed, unskewed

STEPS = np.linspace(0, 1, 201)
"""The probabilities at which quantiles are measured."""

_TAIL = 0.01  # beyond this probability too few errors have been seen, and a tail is extrapolated
_NORMAL, _GAMMA, _LOG_NORMAL = 0.0, 2 / 3, 1.0  # the skews that give about these shapes
_COMPARED = np.array([0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975])
_MOST_COMPARED = 4000


@dataclass(frozen=True)
class Outcomes:
    """n held-out predictions with their truths, in the user's units and in double precision.

    Attributes:
        spreads: Each prediction's spread, widened for its horizon.
        tasks: A number for each row's task. Errors of different tasks count as independent evidence.
        origins: A number for each row's forecast origin. Outside a forecast they are all the same.
    """

    means: Tensor
    spreads: Tensor
    truths: Tensor
    tasks: Tensor
    origins: Tensor

    def thinned(self, most: int) -> Self:
        """Keep at most so many rows, evenly spaced."""
        step = -(-len(self.means) // most)
        return type(self)(**{name: values[::step] for name, values in vars(self).items()})


class Quantiles(BaseModel, frozen=True):
    """The distribution of the scores, for one size of task.

    Attributes:
        scores: The quantiles at `STEPS`.
        factor: What turns a spread into about a standard deviation.
        skew: The factor on `Domain.skew`. An amount is normal at 0, gamma-like at 2/3 and log-normal at 1.
        tails: The mean excess of the scores beyond their 1st and their 99th percentile. From there on the
            tails are exponential with these means. Without them the tails end where `scores` do.
    """

    scores: list[float]
    factor: float = 1.0
    skew: float = 0.0
    tails: tuple[float, float] | None = None

    @classmethod
    def symmetric(cls, errors: np.ndarray) -> Self:
        """Calibrate on the sizes of errors that are too few to show a shape."""
        return cls(scores=_rounded(_mirrored(errors)))

    @classmethod
    def of(cls, outcomes: Outcomes, domain: Domain) -> tuple[Self, np.ndarray]:
        """Calibrate on held-out outcomes, and return their scores too.

        The quantiles are a symmetric part plus an asymmetric one. Errors at one forecast origin are
        correlated across tasks, so the first is the worst origin's. The second counts as far as it is sure.
        """
        factor = _usual_size(((outcomes.truths - outcomes.means) / outcomes.spreads).abs().numpy())
        skew = _best_skew(outcomes.thinned(_MOST_COMPARED), domain, factor) if domain.is_bounded else _NORMAL
        scores, origins = _scores(outcomes, domain, factor, skew), outcomes.origins.numpy()
        by_origin = np.array([_mirrored(scores[origins == origin]) for origin in np.unique(origins)])
        asymmetry = _quantiles(scores, STEPS) - _mirrored(scores)
        sureness = min(_sureness_of_asymmetry(scores, groups.numpy()) for groups in _groupings(outcomes))
        table = np.sort(np.sign(STEPS - 0.5) * np.abs(by_origin).max(0) + sureness * asymmetry)
        tails = (_mean_excess(-scores), _mean_excess(scores))
        return cls(scores=_rounded(table), factor=factor, skew=skew, tails=tails), scores

    def bias(self, outcomes: Outcomes, domain: Domain) -> float:
        """Return by how many deviations these distributions' samples miss the truths on average.

        One shape cannot suit all rows. That hardly matters to a row, but it adds up in a total of thousands.
        """
        deviations = self.factor * outcomes.spreads
        scores = np.interp(generator(0, "bias").random(len(deviations)), PROBABILITIES, self.table())
        errors = skewed(torch.from_numpy(scores), self.skew * domain.skew(outcomes.means, deviations))
        samples = domain.nearest(outcomes.means + deviations * errors)
        return float((samples - outcomes.truths).sum() / deviations.sum())

    def table(self) -> np.ndarray:
        """Return the quantiles at `PROBABILITIES`."""
        table = np.interp(
            PROBABILITIES.clip(*(_TAIL, 1 - _TAIL) if self.tails else (0, 1)), STEPS, self.scores
        )
        if self.tails is None:
            return table
        below, above = (np.log(_TAIL / p.clip(1e-9, _TAIL)) for p in (PROBABILITIES, 1 - PROBABILITIES))
        return table - self.tails[0] * below + self.tails[1] * above


def _usual_size(sizes: np.ndarray) -> float:
    """Return the root mean square of errors, clipped so that diverged trials or slips do not decide it."""
    upper_quartile, largest = np.quantile(sizes, [0.75, 1 - _TAIL])
    clipped = sizes.clip(max=min(largest, 100 * upper_quartile or largest))
    return max(float(np.mean(clipped**2)) ** 0.5, 1e-12)


def _scores(outcomes: Outcomes, domain: Domain, factor: float, skew: float) -> np.ndarray:
    """Return each outcome's score.

    A count, or a value at a bound, only shows a range in which its score lies. That score is drawn from the
    part of the scores' distribution in its range, a few times over (a stochastic form of Turnbull, 1976).
    """
    deviations = factor * outcomes.spreads
    skews = skew * domain.skew(outcomes.means, deviations)
    errors = [(end - outcomes.means) / deviations for end in domain.cells(outcomes.truths)]
    low, high = ((unskewed(end, skews) if domain.is_bounded else end).numpy() for end in errors)
    if (low == high).all():
        return low
    draws = generator(0, "ties").random(len(low))
    table = torch.special.ndtri(torch.from_numpy(STEPS.clip(0.001, 0.999))).numpy()
    for _ in range(8):
        first, last = np.interp(low, table, STEPS), np.interp(high, table, STEPS)
        scores = np.interp(first + draws * (last - first), STEPS, table).clip(low, high)
        table = _quantiles(scores, STEPS)
    return scores


def _best_skew(outcomes: Outcomes, domain: Domain, factor: float) -> float:
    """Choose by the pinball loss. The usual skew stands unless another wins by a standard error over tasks.

    The usual one is the log-normal's, which never reaches a bound, unless some truths do.
    """
    deviations, probabilities = factor * outcomes.spreads, torch.from_numpy(_COMPARED)[:, None]

    def losses(skew: float) -> pd.Series:
        table = torch.from_numpy(_quantiles(_scores(outcomes, domain, factor, skew), _COMPARED))
        errors = skewed(table[:, None], skew * domain.skew(outcomes.means, deviations))
        misses = (outcomes.truths - domain.nearest(outcomes.means + deviations * errors)) / deviations
        pinball = misses * (probabilities - (misses < 0).double()) / (probabilities * (1 - probabilities))
        return pd.Series(pinball.mean(0).numpy()).groupby(outcomes.tasks.numpy()).mean()

    reaches_a_bound = any(end.isinf().any() for end in domain.cells(outcomes.truths))
    usual, *others = (_GAMMA, 1 / 3, _NORMAL) if reaches_a_bound else (_LOG_NORMAL, _GAMMA, 1 / 3, _NORMAL)
    usual_losses = losses(usual)
    gains = {skew: usual_losses - losses(skew) for skew in others}
    sure = {skew: gain.mean() for skew, gain in gains.items() if gain.mean() > gain.sem()}
    return max(sure, key=sure.__getitem__, default=usual)


def _groupings(outcomes: Outcomes) -> list[Tensor]:
    return [outcomes.tasks, outcomes.origins] if outcomes.origins.any() else [outcomes.tasks]


def _sureness_of_asymmetry(scores: np.ndarray, groups: np.ndarray) -> float:
    """Return 1 − 4 / t², or 0, where t tests over the groups whether one sign of score is the commoner.

    It is the largest t among all scores, the larger half, and the largest tenth. So an asymmetry counts
    only beyond two standard errors.
    """
    sizes = np.abs(scores)
    signs = np.sign(scores)[:, None] * (sizes[:, None] >= np.quantile(sizes, [0, 0.5, 0.9]))
    balance = pd.DataFrame(signs).groupby(groups).mean()
    squared = (balance.mean() ** 2 / (balance.sem() ** 2 + 1e-12)).max()
    return 1 - 4 / squared if squared > 4 else 0.0


def _mean_excess(scores: np.ndarray) -> float:
    """Few scores may lie beyond the 99th percentile, so the slope from the 95th to there sets a minimum."""
    inner, edge = np.quantile(scores, [0.95, 1 - _TAIL])
    return float(max((scores[scores >= edge] - edge).mean(), (edge - inner) / 2))


def _quantiles(values: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Take each quantile at the rank (n + 1) · probability, which is what makes a conformal bound hold."""
    return np.interp(probabilities * (len(values) + 1), np.arange(1, len(values) + 1), np.sort(values))


def _mirrored(scores: np.ndarray) -> np.ndarray:
    """Return the quantiles at `STEPS` that the scores would have if their signs were random."""
    sizes = _quantiles(np.abs(scores), LEVELS[1:])
    return np.concatenate([-sizes[::-1], [0], sizes])


def _rounded(values: np.ndarray) -> list[float]:
    return [float(f"{value:.7g}") for value in values]
