"""How much each candidate should count, judged from its answers on held-out tasks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from taskwise.evaluation.episodes import Scorer, stream
from taskwise.fitting.preparing import Prepared
from taskwise.trained import Trained
from taskwise.training.meta_training import thin

_VOTES = 8
_SIZES = (1, 0.2, 4)  # the supports that are tried, as multiples of the validated one


@dataclass(frozen=True)
class HeldOutAnswers:
    """What C candidates said of the same n held-out queries, from supports of one size.

    Attributes:
        outputs: (C, n, outputs) numbers in the target's units, or logits.
        targets: (n,) the truths, likewise.
        weights: (n,) each query's weight. A task's queries add up to about 1.
    """

    outputs: Tensor
    targets: Tensor
    weights: Tensor

    @classmethod
    def of(cls, models: Sequence[Trained], fold: Prepared) -> list[Self]:
        """The models' answers on a fold's validation part: at the validated size, a smaller, a larger."""
        assert fold.pools.val is not None
        config, scale, tasks = models[0].config, models[0].targets.scale, len(fold.split.val)
        scorers, count = [Scorer.of(m.meta, thin(fold.pools.val)) for m in models], config.validation.episodes
        answers = []
        for multiple in _SIZES:
            shots = round(multiple * config.validation.shots)
            shape = config.validation.model_copy(update={"shots": shots, "fewest_shots": None})
            outputs = []
            for scorer in scorers:
                batches = scorer.batches(stream(scorer.pool, shape, config.seed, "validation"), count)
                said = [scorer.predict(scorer.features(episodes)) for episodes in batches]
                outputs.append(torch.cat([values[asked.mask] for values, asked in said]).cpu())
            targets = torch.cat([asked.targets[asked.mask] for _, asked in said]).cpu()
            shares = torch.cat([(a.mask / a.mask.sum(1, keepdim=True))[a.mask] for _, a in said]).cpu()
            targets = targets * scale if targets.is_floating_point() else targets
            answers.append(cls(torch.stack(outputs) * scale, targets, shares * tasks / count))
        return answers

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Several folds' answers as one."""
        return replace(
            parts[0],
            outputs=torch.cat([part.outputs for part in parts], 1),
            targets=torch.cat([part.targets for part in parts]),
            weights=torch.cat([part.weights for part in parts]),
        )

    def loss(self, votes: np.ndarray) -> float:
        """The mean squared error or log-loss of the blend in which each candidate has so many votes."""
        voted = np.flatnonzero(votes)
        shares = torch.from_numpy(votes[voted] / votes.sum()).to(self.outputs.dtype)
        outputs = torch.tensordot(shares, self.outputs[voted], 1)
        if self.targets.is_floating_point():
            losses = (outputs[:, 0] - self.targets).double().square()
        else:
            losses = torch.nn.functional.cross_entropy(outputs, self.targets, reduction="none").clamp_max(30)
        return float(((losses * self.weights).sum() / self.weights.sum()).nan_to_num(torch.inf))


def blend_weights(answers: Sequence[HeldOutAnswers], has_spread: Sequence[bool]) -> np.ndarray:
    """(C,) weights, by giving a few votes in turn to whichever candidate then helps most (Caruana, 2004).

    So few votes leave out a candidate that adds little, and cannot follow the noise of a few tasks far.

    Args:
        answers: The answers for each size of support. A like relative gain counts the same in each.
        has_spread: Which candidates give a spread. The first vote goes to one of those, if there is any.
    """
    one_vote = np.eye(len(has_spread))
    votes, eligible = np.zeros(len(has_spread)), np.flatnonzero(has_spread).tolist()
    for _ in range(_VOTES):
        losses = {
            which: sum(np.log(size.loss(votes + one_vote[which]) + 1e-30) for size in answers)
            for which in eligible or range(len(votes))
        }
        votes[min(losses, key=losses.__getitem__)] += 1
        eligible = []
    return votes / _VOTES
