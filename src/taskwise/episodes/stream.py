"""Endless sequences of episodes, in which each episode is a pure function of (seed, index)."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import ArrayLike

from taskwise.compute.randomness import Keys, derive, integers, uniform
from taskwise.episodes.batch import Episodes, Examples

Sampler = Callable[[Keys, np.ndarray], Episodes]
"""Draws one episode for each random key. It also gets the episodes' numbers, so that tasks can take turns."""

Source = Callable[[np.ndarray], Episodes]
"""Returns the episodes that have the given indices."""


@dataclass(frozen=True)
class Stream:
    """An endless, indexable sequence of episodes.

    Attributes:
        sampler: Draws the episodes.
        seed: One seed, or one for each of R stacked runs. B indices then give R blocks of B episodes.
        purpose: A name such as `train` that is mixed into the seed. Streams with different purposes are
            independent.
        tasks: If given, the stream repeats its first `tasks` episodes, the *frozen tasks*, in order. There
            may be one count for each stacked run.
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
        support = (
            _with_label_noise(episodes.support, self.label_noise) if self.label_noise else episodes.support
        )
        if self.tasks is not None:  # frozen tasks repeat their examples, but not a learner's random draws
            support = replace(support, keys=torch.from_numpy(derive(base, indices).ravel().view(np.int64)))
        return replace(episodes, support=support)


def _with_label_noise(support: Examples, share: float) -> Examples:
    """Replace each support label, with probability `share`, by a wrong one.

    A wrong class is drawn uniformly from the task's other classes. A wrong number is uniform on ±2 times the
    root mean square of the task's support labels.
    """
    keys, length = support.keys.numpy(), support.mask.shape[1]
    wrong = torch.from_numpy(uniform(keys, "wrong", length) < share) & support.mask
    example_keys = derive(keys[:, None], np.arange(length))
    if support.classes is None:
        rms = support.mean(support.targets.square()).sqrt()[:, None]
        other = rms * torch.from_numpy(4 * uniform(example_keys, "other") - 2).to(rms.dtype)
    else:
        ways = support.classes.sum(1, keepdim=True)
        other = (
            support.targets + torch.from_numpy(integers(example_keys, "other", 1, ways.numpy() - 1))
        ) % ways
    return replace(support, targets=torch.where(wrong, other, support.targets))
