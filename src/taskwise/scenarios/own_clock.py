"""Named tasks that each run on a clock of their own, such as age or hours since a dose."""

from dataclasses import replace
from typing import ClassVar, final

import numpy as np

from taskwise.config import DataConfig, EpisodeConfig, Settings
from taskwise.data.collection import Collection
from taskwise.data.pool import Pool
from taskwise.data.preprocessing import Preprocessing
from taskwise.episodes import Sampler
from taskwise.errors import TaskwiseError, listing, warn
from taskwise.scenarios.random_rows import NamedTasks, task_sampler


@final
class OwnClock(NamedTasks, frozen=True):
    """A new task is known from its first rows, and the model predicts its later ones.

    Training may see every time in other tasks, as a new task will pass through the same times.
    """

    settings: ClassVar[Settings] = {"validation.opening": 1.0}

    kind: str = "own clock"

    @classmethod
    def claims(cls, data: Collection, config: DataConfig) -> bool:
        return data.times is not None

    def pool(self, data: Collection, preprocessing: Preprocessing) -> Pool:
        return timed_pool(data, preprocessing)

    def sampler(self, pool: Pool, shape: EpisodeConfig) -> Sampler:
        return task_sampler(pool, shape)


def timed_pool(data: Collection, preprocessing: Preprocessing) -> Pool:
    """Encode the tasks that have rows at two different times, and so a past and a future."""
    if data.times is None:
        raise TaskwiseError(
            "This run predicts a task's later rows from its earlier ones, so it is scored on a table that "
            "says which are earlier. Add the column that was its --order."
        )
    pool = Pool.of(data, preprocessing)
    kept = {name: rows for name, rows in pool.members.items() if np.ptp(data.times[rows]) > 0}
    if not kept:
        raise TaskwiseError("No task has rows at two different times. Check the --order column.")
    if left_out := [name for name in pool.members if name not in kept]:
        warn(f"Left out tasks whose rows all have one time: {listing(left_out)}.")
    return replace(pool, members=kept)
