"""Episodes as a pure function of (seed, index)."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import ArrayLike

from taskwise.compute.randomness import Keys, derive, integers, uniform
from taskwise.episodes.batch import Episodes, Examples

Sampler = Callable[[Keys, np.ndarray], Episodes]
"""Draws one episode for each key. It is also told each episode's number, to take tasks in turn."""

Source = Callable[[np.ndarray], Episodes]
"""Gives the episodes with these indices."""


@dataclass(frozen=True)
class Stream:
    """An endless, indexable sequence of episodes.

    Attributes:
        sampler: What draws an episode.
        seed: A seed, or one for each of R stacked runs; B indices then give R blocks of B episodes.
        purpose: Streams of different purposes are independent.
        tasks: Replay this many frozen episodes, in order; perhaps a count for each run. None never does.
        label_noise: The share of support labels to corrupt.
    """

    sampler: Sampler
    seed: ArrayLike = 0
    purpose: str = "train"
    tasks: ArrayLike | None = None
    label_noise: float = 0.0

    def __call__(self, indices: np.ndarray) -> Episodes:
        base = derive(self.seed, self.purpose)[:, None]
        numbers = indices if self.tasks is None else indices % np.reshape(self.tasks, (-1, 1))
        keys = derive(base, numbers)
        episodes = self.sampler(keys.ravel(), np.broadcast_to(numbers, keys.shape).ravel())
        support = _corrupted(episodes.support, self.label_noise) if self.label_noise else episodes.support
        if self.tasks is not None:  # the examples come round again; a learner's own draws do not
            support = replace(support, keys=torch.from_numpy(derive(base, indices).ravel().view(np.int64)))
        return replace(episodes, support=support)


def _corrupted(support: Examples, share: float) -> Examples:
    """A wrong class is any other class of the task; a wrong number is another task-sized draw."""
    keys, length = support.keys.numpy(), support.mask.shape[1]
    wrong = torch.from_numpy(uniform(keys, "wrong", length) < share) & support.mask
    each = derive(keys[:, None], np.arange(length))
    if support.classes is None:
        spread = support.mean(support.targets.square()).sqrt()[:, None]
        other = spread * torch.from_numpy(4 * uniform(each, "other") - 2).to(spread.dtype)
    else:
        ways = support.classes.sum(1, keepdim=True)
        other = (support.targets + torch.from_numpy(integers(each, "other", 1, ways.numpy() - 1))) % ways
    return replace(support, targets=torch.where(wrong, other, support.targets))
