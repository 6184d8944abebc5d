"""Running a method on many episodes, a batch at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.config import EpisodeConfig
from taskwise.data.pool import AnyPool, Pool
from taskwise.episodes import Episodes, Examples, Source, Stream
from taskwise.evaluation.features import embedded
from taskwise.learners import Prediction
from taskwise.likelihoods.distribution import Distribution
from taskwise.likelihoods.losses import scores
from taskwise.likelihoods.number import Numeric
from taskwise.models.method import BATCH_NUMBERS, Method, Strategy
from taskwise.models.trained import Trained
from taskwise.scenarios import Forecast, Scenario


@dataclass(frozen=True)
class Scorer:
    """A method, a pool that it has encoded once, and the scenario that draws episodes. It keeps no graph."""

    method: Method
    pool: AnyPool
    scenario: Scenario

    @classmethod
    def of(cls, method: Method, pool: AnyPool, scenario: Scenario, mixed: bool = False) -> Self:
        """Encode the pool with the method's encoder. `mixed` is as `training.mixed_precision`."""
        method.eval()
        if isinstance(pool, Pool):
            pool = embedded(pool, method.encoder, method.device, mixed)
        return cls(method, pool, scenario)

    @classmethod
    def of_run(cls, trained: Trained, pool: AnyPool) -> Self:
        """Encode the pool in the precision that the run was trained in."""
        return cls.of(trained.method, pool, trained.scenario, trained.config.training.mixed_precision)

    def episodes(self, shape: EpisodeConfig, seed: int, purpose: str) -> Stream:
        """Return the scenario's scoring episodes on this pool."""
        return self.scenario.episodes(self.pool, shape, seed, purpose)

    def batches(self, source: Source, count: int) -> Iterator[Episodes]:
        """Yield the first `count` episodes, still of row numbers. Memory does not grow with the count."""
        length = source(np.arange(1)).joined().mask.numel()
        width = max(self.method.problem.features, 32)
        if isinstance(self.pool, Pool):  # a network's activations on a grid far outnumber its inputs
            width = max(width, math.prod(self.pool.format.shape) * (20 if self.pool.format.spatial else 1))
        size = max(1, BATCH_NUMBERS // self.method.memory(length, width))
        for start in range(0, count, size):
            yield source(np.arange(start, min(start + size, count)))

    @torch.no_grad()
    def features(self, episodes: Episodes) -> Episodes:
        """Return the episodes with features and times in place of row numbers, on the method's device."""
        pool, device = self.pool, self.method.device
        if not isinstance(pool, Pool):
            return self.method.encode(episodes.to(device))
        if pool.rows.times is not None:
            support, query = (
                replace(side, times=self.scenario.clock(pool.rows.times[side.inputs.numpy()]))
                for side in (episodes.support, episodes.query)
            )
            episodes = replace(episodes, support=support, query=query)
        return episodes.map_apart(partial(pool.load, device=device)).to(device)

    @torch.no_grad()
    def predict(self, features: Episodes, strategy: Strategy = "sq") -> tuple[Tensor, Examples]:
        """As `Method.predict`."""
        return self.method.predict(features, strategy)

    @torch.no_grad()
    def prediction(self, features: Episodes) -> Prediction:
        """As `Method.distribution`, on the CPU."""
        return self.method.distribution(features).cpu()

    def calibrated(self, trained: Trained, episodes: Episodes, prediction: Prediction) -> Distribution:
        """Calibrate the prediction for these episodes of row numbers, as a model of `trained` would."""
        examples, classes = episodes.support.mask.sum(1), episodes.query.classes
        ways = torch.ones_like(examples) if classes is None else classes.sum(1)
        sizes = trained.sizes(trained.likelihood.shots(examples, ways).long(), ways)[:, None]
        drift = self.pool.rows.drift if isinstance(self.pool, Pool) else None
        asked = None if drift is None else torch.from_numpy(drift)[episodes.query.inputs]
        return trained.distribution(
            prediction, sizes, self.steps_ahead(episodes), asked, episodes.query.weights
        )

    def steps_ahead(self, episodes: Episodes) -> Tensor | None:
        """Count the (B, Q) steps from each support to its queries, or give None outside a forecast."""
        if not isinstance(self.pool, Pool) or self.pool.rows.times is None:
            return None
        times, support = torch.from_numpy(self.pool.rows.times), episodes.support
        latest = times[support.inputs].masked_fill(~support.mask, -torch.inf).amax(1, keepdim=True)
        return self.scenario.steps_ahead(times[episodes.query.inputs], latest)

    def forecast_rows(self, episodes: Episodes, scales: np.ndarray, likelihood: Numeric) -> pd.DataFrame:
        """Tabulate the `series`, `episode`, `origin`, `time`, steps `ahead` and `truth` of each query.

        Its `scale` is its series' at the origin, from `Scenario.error_scales`, in the user's units.
        """
        assert isinstance(self.pool, Pool) and isinstance(self.scenario, Forecast)
        assert self.pool.rows.times is not None and episodes.units is not None
        rows, mask, origins = (
            episodes.query.inputs.numpy(),
            episodes.query.mask.numpy(),
            self.scenario.origins,
        )
        times = self.pool.rows.times[rows]
        first = np.take_along_axis(rows, np.where(mask, times, np.inf).argmin(1)[:, None], 1)
        columns: dict[str, Any] = {
            "series": np.array(list(self.pool.members), object)[episodes.units.numpy()],
            "episode": np.arange(len(episodes))[:, None],
            "origin": np.take(origins, np.searchsorted(origins, self.pool.rows.times[first]) - 1),
            "time": times,
            "ahead": self.steps_ahead(episodes),
            "truth": likelihood.domain.nearest(likelihood.decode(episodes.query.targets)),
            "scale": scales[first] * likelihood.scale,
        }
        return pd.DataFrame({name: np.broadcast_to(each, mask.shape)[mask] for name, each in columns.items()})

    def among_used(self, episodes: Episodes) -> Episodes:
        """Renumber the episodes' rows by their positions among the pool's `used` ones, as baselines do."""
        if not isinstance(self.pool, Pool):
            return episodes
        return episodes.map_apart(partial(torch.searchsorted, torch.from_numpy(self.pool.used)))

    def means(self, source: Source, count: int, strategy: Strategy = "sq") -> dict[str, np.ndarray]:
        """Return each score's mean in each episode, as (R, count), where R is 1 except for a stack."""
        means: dict[str, list[Tensor]] = {}
        for episodes in self.batches(source, count):
            outputs, asked = self.predict(self.features(episodes), strategy)
            for name, values in scores(outputs, asked).items():
                means.setdefault(name, []).append(asked.mean(values).view(self.method.runs or 1, -1))
        return {name: torch.cat(parts, 1).cpu().double().numpy() for name, parts in means.items()}

    def errors(self, source: Source, count: int) -> np.ndarray:
        """Return each episode's error, whose mean selection minimises, as (R, count).

        For new classes this is the error rate and not the loss, as calibration rescales the logits later.
        """
        means = self.means(source, count)
        return means["loss"] if self.method.problem.shared_outputs else 1 - means["accuracy"]


def units_of(source: Source, count: int) -> np.ndarray | None:
    """Return the task or classes that each of `count` episodes was drawn from, or None if all are new."""
    units = source(np.arange(count)).units
    return None if units is None else units.numpy()
