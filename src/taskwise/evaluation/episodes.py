"""Running a metalearner on many episodes, a batch at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from taskwise.config import EpisodeConfig
from taskwise.data.pool import AnyPool, Pool
from taskwise.episodes import Episodes, Examples, Source, Stream
from taskwise.evaluation.features import embedded
from taskwise.learners import Prediction
from taskwise.learners.base import losses
from taskwise.models.metalearner import MetaLearner, Strategy
from taskwise.models.trained import Trained

_NUMBERS = 2_000_000  # input numbers in a batch of episodes


def stream(pool: AnyPool, shape: EpisodeConfig, seed: int, purpose: str, tasks: int | None = None) -> Stream:
    """The episodes of this shape, seed and purpose. With `tasks`, that many are replayed."""
    return Stream(pool.sampler(shape), seed, purpose, tasks, shape.label_noise)


def scores(outputs: Tensor, asked: Examples) -> dict[str, Tensor]:
    """(B, N) values: `loss` is the squared error or the cross-entropy; classes also have `accuracy`."""
    values = {"loss": losses(outputs, asked)}
    if asked.classes is not None:
        values["loss"] = values["loss"].clamp_max(30)  # a class that was ruled out counts as very unlikely
        values["accuracy"] = (outputs.argmax(2) == asked.targets).to(outputs.dtype)
    return values


@dataclass(frozen=True)
class Scorer:
    """A metalearner on a pool that it has encoded once. It keeps no graph."""

    meta: MetaLearner
    pool: AnyPool

    @classmethod
    def of(cls, meta: MetaLearner, pool: AnyPool, mixed: bool = False) -> Self:
        """Encode the pool with the metalearner's encoder. `mixed` is as `training.mixed_precision`."""
        meta.eval()
        if not isinstance(pool, Pool):
            return cls(meta, pool)
        return cls(meta.with_encoder(nn.Identity()), embedded(pool, meta.encoder, meta.device, mixed))

    @classmethod
    def of_run(cls, trained: Trained, pool: AnyPool) -> Self:
        """Encode the pool in the precision that the run was trained in."""
        return cls.of(trained.meta, pool, trained.config.training.mixed_precision)

    def batches(self, source: Source, count: int) -> Iterator[Episodes]:
        """The first `count` episodes, of row numbers still. Memory does not grow with the count."""
        length = source(np.arange(1)).joined().mask.numel()
        width = max(self.meta.problem.features, 32)
        if isinstance(self.pool, Pool):  # a network's activations on a grid far outnumber its inputs
            width = max(width, math.prod(self.pool.format.shape) * (20 if self.pool.format.spatial else 1))
        size = max(1, _NUMBERS // self.meta.learner.footprint(length, width))
        for start in range(0, count, size):
            yield source(np.arange(start, min(start + size, count)))

    @torch.no_grad()
    def features(self, episodes: Episodes) -> Episodes:
        """The episodes with features in place of row numbers, on the metalearner's device."""
        device = self.meta.device
        if isinstance(self.pool, Pool):
            return episodes.map_apart(partial(self.pool.load, device=device)).to(device)
        return self.meta.encode(episodes.to(device))

    @torch.no_grad()
    def predict(self, features: Episodes, strategy: Strategy = "sq") -> tuple[Tensor, Examples]:
        """As `MetaLearner.predict`."""
        return self.meta.predict(features, strategy)

    @torch.no_grad()
    def distribution(self, features: Episodes) -> Prediction:
        """As `MetaLearner.distribution`."""
        return self.meta.distribution(features)

    def steps_ahead(self, episodes: Episodes) -> Tensor | None:
        """(B, Q): the queries' horizons in the calendar's steps, or None if these are no forecasts."""
        if not isinstance(self.pool, Pool) or self.pool.window is None:
            return None
        return self.pool.horizons(episodes) / self.pool.window.step

    def among_used(self, episodes: Episodes) -> Episodes:
        """The episodes with each row numbered among the pool's `used` ones, as encoding may not have."""
        if not isinstance(self.pool, Pool):
            return episodes
        return episodes.map_apart(partial(torch.searchsorted, torch.from_numpy(self.pool.used)))

    def means(self, source: Source, count: int, strategy: Strategy = "sq") -> dict[str, np.ndarray]:
        """Each score's mean in each episode: (R, count), where R is 1 but for a stack."""
        means: dict[str, list[Tensor]] = {}
        for episodes in self.batches(source, count):
            outputs, asked = self.predict(self.features(episodes), strategy)
            for name, values in scores(outputs, asked).items():
                means.setdefault(name, []).append(asked.mean(values).view(self.meta.runs or 1, -1))
        return {name: torch.cat(parts, 1).cpu().double().numpy() for name, parts in means.items()}

    def error(self, source: Source, count: int) -> np.ndarray:
        """(R,): what selection minimises. For new classes it counts misses, as logits are rescaled later."""
        means = self.means(source, count)
        return (1 - means["accuracy"] if self.meta.problem.outputs is None else means["loss"]).mean(1)
