"""Named tasks whose support is any few of their rows."""

from typing import final

from taskwise.config import DataConfig, EpisodeConfig
from taskwise.data.collection import Collection
from taskwise.data.pool import Pool
from taskwise.episodes import Sampler, TaskSampler
from taskwise.scenarios.base import Scenario, Size, fillable_shots, shots_of
from taskwise.scenarios.baselines import Baseline


class NamedTasks(Scenario, frozen=True):
    """What the scenarios share in which each row belongs to a named task, such as a shop or a patient."""

    def baselines(self, test: Pool, train: Pool | None, shape: EpisodeConfig) -> dict[str, Baseline]:
        from taskwise.scenarios.baselines.tables import table_baselines  # scikit-learn is slow to import

        return table_baselines(test, train, lambda pool: self.training_episodes(pool, shape, 0, "baselines"))

    def describe(self, pool: Pool, shape: EpisodeConfig, units: str) -> str:
        shots = "whole-history" if shape.fewest_shots is not None else f"{shape.shots}-shot"
        return f"{shots} episodes of {units} tasks{self.outlook}"

    def calibrated_sizes(self, pool: Pool, ways: tuple[int, ...]) -> list[Size]:
        return [(shots, pool.classes or 1) for shots in fillable_shots(pool)]


@final
class RandomRows(NamedTasks, frozen=True):
    """A new task has a few labelled rows, and the model fills in its others."""

    kind: str = "random rows"

    @classmethod
    def claims(cls, data: Collection, config: DataConfig) -> bool:
        return True

    def sampler(self, pool: Pool, shape: EpisodeConfig) -> Sampler:
        return task_sampler(pool, shape)


def task_sampler(pool: Pool, shape: EpisodeConfig) -> Sampler:
    """Return a sampler that takes each episode from one task, and keeps any times in order."""
    rows, members = pool.rows, list(pool.members.values())
    assert rows.targets is not None
    return TaskSampler(
        members, rows.targets, shots_of(shape), shape.queries, pool.classes, rows.times, shape.opening
    )
