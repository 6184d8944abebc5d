"""How much each candidate should count, judged from its answers on held-out tasks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from taskwise.candidates.base import Standing
from taskwise.episodes import Examples
from taskwise.evaluation.episodes import Scorer
from taskwise.fitting.preparing import Prepared
from taskwise.likelihoods import Amount, Likelihood
from taskwise.likelihoods.losses import spread_score
from taskwise.models.blend import kinds_of_task
from taskwise.models.trained import Trained
from taskwise.training.meta_training import thin

_VOTES = 8
_FAR_BEHIND = math.log(2)  # a favoured candidate with twice the best one's loss starts without a vote
_FEWEST_EPISODES = 20  # that small tasks, and the others, need for weights of their own
_SIZES = (1, 0.2, 4, 0)  # the supports that are tried, as multiples of the validated one


@dataclass(frozen=True)
class HeldOutAnswers:
    """What C candidates said of the queries of the same E held-out episodes, from supports of one size.

    Attributes:
        outputs: (C, E, Q, outputs) numbers times their scale, which makes folds comparable, or logits.
        targets: (E, Q) the truths, likewise.
        counts: (E, Q) each query's weight, and 0 where there is none.
        likelihood: Their kind.
        has_support: False if the supports were empty.
        is_small: (E,) true where the support is of small amounts, as `Weight` means it. None if none can be.
        spreads: (C, E, Q) the numbers' spreads, which are NaN for a candidate that gives none. It is None if
            spreads are not scored, as in a forecast, whose calibration widens them by the horizon.
    """

    outputs: Tensor
    targets: Tensor
    counts: Tensor
    likelihood: Likelihood
    has_support: bool = True
    is_small: Tensor | None = None
    spreads: Tensor | None = None

    @classmethod
    def of(cls, models: Sequence[Trained], fold: Prepared) -> list[Self]:
        """Ask the models about a fold's validation part, at the validated size of support and at others."""
        assert fold.pools.val is not None
        config, likelihood, scale = models[0].config, models[0].likelihood, models[0].likelihood.scale
        scorers, count = [Scorer.of_run(m, thin(fold.pools.val)) for m in models], config.validation.episodes
        answers = []
        scores_spreads = any(m.method.has_spread for m in models) and not models[0].scenario.extrapolates
        has_prior = any(not size[0] for size in models[0].scenario.calibrated_sizes(scorers[0].pool, (2,)))
        for multiple in _SIZES if has_prior else filter(None, _SIZES):
            shots = round(multiple * config.validation.shots)
            shape = config.validation.model_copy(update={"shots": shots, "fewest_shots": None})
            outputs, spreads = [], []
            for scorer in scorers:
                drawn = list(scorer.batches(scorer.episodes(shape, config.seed, "validation"), count))
                said = [scorer.prediction(scorer.features(episodes)) for episodes in drawn]
                outputs.append(torch.cat([part.mean for part in said]))
                own = [part.spread for part in said if scorer.method.has_spread and part.spread is not None]
                spreads.append(torch.cat(own) if own else torch.full_like(outputs[-1][..., 0], torch.nan))
            targets = torch.cat([episodes.query.targets for episodes in drawn])
            counts = torch.cat([episodes.query.counts for episodes in drawn])
            targets = targets * scale if targets.is_floating_point() else targets
            is_small = torch.cat([_is_small(episodes.support) for episodes in drawn])
            small = is_small if isinstance(likelihood, Amount) else None
            scored = torch.stack(spreads) * scale if scores_spreads else None
            means = torch.stack(outputs) * scale
            answers.append(cls(means, targets, counts, likelihood, shots > 0, small, scored))
        return answers

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Concatenate several folds' answers."""
        small = [part.is_small for part in parts if part.is_small is not None]
        spreads = [part.spreads for part in parts if part.spreads is not None]
        return replace(
            parts[0],
            outputs=torch.cat([part.outputs for part in parts], 1),
            targets=torch.cat([part.targets for part in parts]),
            counts=torch.cat([part.counts for part in parts]),
            is_small=torch.cat(small) if small else None,
            spreads=torch.cat(spreads, 1) if spreads else None,
        )

    @property
    def mask(self) -> Tensor:
        """(E, Q) true where there is a query."""
        return self.counts > 0

    def of_size(self, small: bool) -> Self:
        """Keep the episodes of small tasks, or of the others. If either are too few, keep all."""
        if self.is_small is None or min(self.is_small.sum(), (~self.is_small).sum()) < _FEWEST_EPISODES:
            return self
        kept = self.is_small == small
        return replace(
            self,
            outputs=self.outputs[:, kept],
            targets=self.targets[kept],
            counts=self.counts[kept],
            is_small=None,
            spreads=None if self.spreads is None else self.spreads[:, kept],
        )

    def losses(self, votes: np.ndarray) -> Tensor:
        """Return each episode's mean loss, where each candidate has so many votes."""
        return self._by_episode(self.likelihood.losses(_average(self.outputs, votes), self.targets))

    def typical_loss(self, votes: np.ndarray) -> float:
        """Average the episodes' log-losses, or their root mean squared errors.

        Where spreads are scored, the result is the geometric mean of that and their average `spread_score`.
        A candidate then gains little by good means if it is far too sure or unsure of them.
        """
        losses = self.losses(votes)
        if self.has_support:
            loss = self._typical(self.likelihood.summarise(losses))
        else:  # nothing tells a task's size, and only the plain mean of squares is least at the mean
            loss = float(self.likelihood.summarise(losses.mean()))
        return loss if self.spreads is None else (loss * self._typical(self._spread_scores(votes))) ** 0.5

    def _typical(self, scores: Tensor) -> float:
        """Average the episodes' scores, so that a few large tasks do not trade away the others' accuracy.

        For numbers with support, that is the geometric mean of two averages: one in the target's units, and
        one with each episode in units of its own.
        """
        if self.likelihood.classes is not None or not self.has_support:
            return float(scores.mean())
        return float((scores.mean() * (scores / self._units).mean()).sqrt())

    def _spread_scores(self, votes: np.ndarray) -> Tensor:
        """Score the mean and the spread that a `Blend` with these votes would give, in each episode."""
        assert self.spreads is not None
        means, has_spread = self.outputs[..., 0], ~self.spreads.isnan().flatten(1).all(1).numpy()
        mean = _average(means, votes)
        variance = _average(self.spreads.square() + (means - mean).square(), votes * has_spread)
        return self._by_episode(spread_score((mean - self.targets).square(), variance.sqrt()))

    def _by_episode(self, losses: Tensor) -> Tensor:
        means = (losses.double() * self.counts).where(self.mask, 0).sum(1) / self.counts.sum(1)
        return means[self.mask.any(1)].nan_to_num(1e100, posinf=1e100)

    @cached_property
    def _units(self) -> Tensor:
        """Each episode's standard deviation of the truths. The lowest tenth are raised to the next."""
        kept = self.mask.any(1)
        truths = self.targets[kept].double().where(self.mask[kept], torch.nan)
        deviations = (truths - truths.nanmean(1, keepdim=True)).square().nanmean(1).sqrt()
        varied = deviations[deviations > 1e-6 * truths.abs().nanmean(1)]
        return deviations.clamp_min(varied.quantile(0.1)) if len(varied) else torch.ones_like(deviations)


def _average(values: Tensor, votes: np.ndarray) -> Tensor:
    """Average (C, ...) values by these votes. A candidate without any is not read, and may hold NaN."""
    voted = np.flatnonzero(votes)
    return torch.tensordot(torch.from_numpy(votes[voted] / votes.sum()).to(values.dtype), values[voted], 1)


def _is_small(support: Examples) -> Tensor:
    return kinds_of_task(support.mask.sum(1), support.targets.where(support.mask, 0).sum(1))[:, 2] > 0.5


def by_kind_of_task(answers: Sequence[HeldOutAnswers]) -> list[Sequence[HeldOutAnswers]]:
    """Return the answers that decide each of a `Weight`'s shares, in the order of its fields."""
    adapted = [size for size in answers if size.has_support] or answers
    usual, small = ([size.of_size(small) for size in adapted] for small in (False, True))
    return [usual, [size for size in answers if not size.has_support] or usual, small]


def blend_weights(
    answers: Sequence[HeldOutAnswers], has_spread: Sequence[bool], standings: Sequence[Standing]
) -> np.ndarray:
    """Return (C,) weights, by giving votes in turn to whichever candidate then helps most (Caruana, 2004).

    So few votes leave out a candidate that adds little. A few tasks cannot tell which of several good methods
    is best, and their average is seldom much worse, so each `favoured` one starts with a vote.

    Args:
        answers: The answers for each size of support. A like relative gain counts the same in each.
        has_spread: Which candidates give a spread. The first vote goes to one of those, if there is any.
        standings: How each candidate starts.
    """

    def loss(votes: np.ndarray) -> float:
        return float(np.mean([np.log(size.typical_loss(votes) + 1e-30) for size in answers]))

    one_vote = np.eye(len(has_spread))
    allowed = [which for which, standing in enumerate(standings) if standing != "barred"]
    alone = {which: loss(one_vote[which]) for which in allowed if has_spread[which] or not any(has_spread)}
    best = min(alone, key=alone.__getitem__)
    favoured = [n for n in alone if standings[n] == "favoured" and alone[n] < alone[best] + _FAR_BEHIND]
    votes = one_vote[list({best, *favoured})].sum(0)
    while votes.sum() < _VOTES:
        votes += min((one_vote[which] for which in allowed), key=lambda vote: loss(votes + vote))
    return votes / _VOTES
