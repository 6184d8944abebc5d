"""How much each candidate should count, judged from its answers on held-out tasks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from taskwise.episodes import Examples
from taskwise.evaluation.episodes import Scorer
from taskwise.fitting.preparing import Prepared
from taskwise.likelihoods import Amount, Likelihood
from taskwise.models.blend import kinds_of_task
from taskwise.models.trained import Trained
from taskwise.training.meta_training import thin

_VOTES = 8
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
    """

    outputs: Tensor
    targets: Tensor
    counts: Tensor
    likelihood: Likelihood
    has_support: bool = True
    is_small: Tensor | None = None

    @classmethod
    def of(cls, models: Sequence[Trained], fold: Prepared) -> list[Self]:
        """Ask the models about a fold's validation part, at the validated size of support and at others."""
        assert fold.pools.val is not None
        config, likelihood, scale = models[0].config, models[0].likelihood, models[0].likelihood.scale
        scorers, count = [Scorer.of_run(m, thin(fold.pools.val)) for m in models], config.validation.episodes
        answers = []
        has_prior = any(not size[0] for size in models[0].scenario.calibrated_sizes(scorers[0].pool, (2,)))
        for multiple in _SIZES if has_prior else filter(None, _SIZES):
            shots = round(multiple * config.validation.shots)
            shape = config.validation.model_copy(update={"shots": shots, "fewest_shots": None})
            outputs = []
            for scorer in scorers:
                batches = scorer.batches(scorer.episodes(shape, config.seed, "validation"), count)
                drawn = list(batches)
                said = [scorer.predict(scorer.features(episodes)) for episodes in drawn]
                outputs.append(torch.cat([values for values, _ in said]).cpu())
            targets = torch.cat([asked.targets for _, asked in said]).cpu()
            counts = torch.cat([asked.counts for _, asked in said]).cpu()
            targets = targets * scale if targets.is_floating_point() else targets
            is_small = torch.cat([_is_small(episodes.support) for episodes in drawn])
            small = is_small if isinstance(likelihood, Amount) else None
            answers.append(cls(torch.stack(outputs) * scale, targets, counts, likelihood, shots > 0, small))
        return answers

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Concatenate several folds' answers."""
        small = [part.is_small for part in parts if part.is_small is not None]
        return replace(
            parts[0],
            outputs=torch.cat([part.outputs for part in parts], 1),
            targets=torch.cat([part.targets for part in parts]),
            counts=torch.cat([part.counts for part in parts]),
            is_small=torch.cat(small) if small else None,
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
        )

    def losses(self, votes: np.ndarray) -> Tensor:
        """Return each episode's mean loss, where each candidate has so many votes."""
        voted = np.flatnonzero(votes)
        shares = torch.from_numpy(votes[voted] / votes.sum()).to(self.outputs.dtype)
        outputs = torch.tensordot(shares, self.outputs[voted], 1)
        losses = self.likelihood.losses(outputs, self.targets).double()
        means = (losses * self.counts).where(self.mask, 0).sum(1) / self.counts.sum(1)
        return means[self.mask.any(1)].nan_to_num(1e100, posinf=1e100)

    def typical_loss(self, votes: np.ndarray) -> float:
        """Average the episodes' log-losses, or their root mean squared errors.

        A mean of squares can be dominated by one task, and would trade all the others' accuracy for it. So
        can a mean of errors, where tasks differ in size. For numbers the result is therefore the geometric
        mean of two averages: one in the target's units, and one with each episode in units of its own.

        Without support nothing tells a task's size, and only the plain mean of squares is least at the mean.
        """
        if not self.has_support:
            return float(self.likelihood.summarise(self.losses(votes).mean()))
        scores = self.likelihood.summarise(self.losses(votes))
        if self.likelihood.classes is not None:
            return float(scores.mean())
        return float((scores.mean() * (scores / self._units).mean()).sqrt())

    @cached_property
    def _units(self) -> Tensor:
        """Each episode's standard deviation of the truths. The lowest tenth are raised to the next."""
        kept = self.mask.any(1)
        truths = self.targets[kept].double().where(self.mask[kept], torch.nan)
        deviations = (truths - truths.nanmean(1, keepdim=True)).square().nanmean(1).sqrt()
        varied = deviations[deviations > 1e-6 * truths.abs().nanmean(1)]
        return deviations.clamp_min(varied.quantile(0.1)) if len(varied) else torch.ones_like(deviations)


def _is_small(support: Examples) -> Tensor:
    return kinds_of_task(support.mask.sum(1), support.targets.where(support.mask, 0).sum(1))[:, 2] > 0.5


def by_kind_of_task(answers: Sequence[HeldOutAnswers]) -> list[Sequence[HeldOutAnswers]]:
    """Return the answers that decide each of a `Weight`'s shares, in the order of its fields."""
    adapted = [size for size in answers if size.has_support] or answers
    usual, small = ([size.of_size(small) for size in adapted] for small in (False, True))
    return [usual, [size for size in answers if not size.has_support] or usual, small]


def blend_weights(answers: Sequence[HeldOutAnswers], has_spread: Sequence[bool]) -> np.ndarray:
    """Return (C,) weights, by giving votes in turn to whichever candidate then helps most (Caruana, 2004).

    So few votes leave out a candidate that adds little, and cannot follow the noise of a few tasks far.

    Args:
        answers: The answers for each size of support. A like relative gain counts the same in each.
        has_spread: Which candidates give a spread. The first vote goes to one of those, if there is any.
    """
    one_vote = np.eye(len(has_spread))
    votes, eligible = np.zeros(len(has_spread)), np.flatnonzero(has_spread).tolist()
    for _ in range(_VOTES):
        losses = {
            which: sum(np.log(size.typical_loss(votes + one_vote[which]) + 1e-30) for size in answers)
            for which in eligible or range(len(votes))
        }
        votes[min(losses, key=losses.__getitem__)] += 1
        eligible = []
    return votes / _VOTES
