"""Past trials, from which each new task's best row is to be found."""

from dataclasses import replace
from typing import ClassVar, final

import numpy as np
import torch

from taskwise.config import DataConfig, EpisodeConfig
from taskwise.data.collection import Collection
from taskwise.data.pool import Pool
from taskwise.data.preprocessing import Preprocessing
from taskwise.episodes import Sampler
from taskwise.likelihoods.ranks import LARGEST_SCORE, normal_ranks
from taskwise.scenarios.random_rows import NamedTasks, task_sampler


@final
class Search(NamedTasks, frozen=True):
    """A new task's rows are tried one after another, and only finding a good one early counts."""

    on_episodes: ClassVar[bool] = False

    kind: str = "search"

    @classmethod
    def claims(cls, data: Collection, config: DataConfig) -> bool:
        return config.goal is not None

    def pool(self, data: Collection, preprocessing: Preprocessing) -> Pool:
        """Errors and intervals are measured on the trials that gave a score, in tasks that have two."""
        pool = Pool.of(data, preprocessing)
        scores = pool.rows.targets
        assert scores is not None
        scored = {name: rows[np.isfinite(scores[rows])] for name, rows in pool.members.items()}
        rows = replace(pool.rows, targets=scores.clip(-LARGEST_SCORE, LARGEST_SCORE).astype(np.float32))
        return replace(
            pool, rows=rows, members={name: rows for name, rows in scored.items() if len(rows) > 1}
        )

    def for_training(self, pool: Pool, data: Collection) -> Pool:
        """Training fits normal ranks, with failed trials in last place, so that each task counts the same."""
        ranks = np.zeros(len(data), np.float32)
        for rows in data.units.values():
            ranks[rows] = normal_ranks(torch.from_numpy(data.labels[rows].astype(float)))
        return replace(pool, members=data.units, rows=replace(pool.rows, targets=ranks))

    def sampler(self, pool: Pool, shape: EpisodeConfig) -> Sampler:
        return task_sampler(pool, shape)
