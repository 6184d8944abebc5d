"""Few-shot classification, in which each task brings classes of its own."""

from typing import final

import numpy as np

from taskwise.config import DataConfig, EpisodeConfig
from taskwise.data.collection import Collection
from taskwise.data.pool import Pool
from taskwise.episodes import ClassSampler, Sampler
from taskwise.errors import TaskwiseError, listing, warn
from taskwise.scenarios.base import Scenario, Size, fillable_shots, shots_of
from taskwise.scenarios.baselines import Baseline
from taskwise.scenarios.baselines.simple import class_baselines

_LARGEST_CALIBRATED = 200  # support examples in a task of more than one shot


@final
class Classes(Scenario, frozen=True):
    """A new task is a few classes that training never saw, with a few examples of each."""

    kind: str = "classes"

    @classmethod
    def claims(cls, data: Collection, config: DataConfig) -> bool:
        return data.tasks is None

    def sampler(self, pool: Pool, shape: EpisodeConfig) -> Sampler:
        members, shots = list(pool.members.values()), shots_of(shape)
        if len(members) < 2:
            raise TaskwiseError(f"An episode needs two classes, and there is only {listing(pool.members)}.")
        if shape.shots < 1:
            raise TaskwiseError(
                "New classes cannot be told apart without an example of each. Use --shots 1 or more."
            )
        ways = (shape.fewest_ways or shape.ways, shape.ways)
        if not shape.within_group or pool.groups is None:
            return ClassSampler(members, ways, shots, shape.queries)
        _, group, sizes = np.unique(pool.groups, return_inverse=True, return_counts=True)
        kept = np.flatnonzero(sizes[group] > 1)
        if not len(kept):
            raise TaskwiseError("No group has two classes, so no episode fits in one. Drop --within-group.")
        return ClassSampler([members[n] for n in kept], ways, shots, shape.queries, group[kept])

    def baselines(self, test: Pool, train: Pool | None, shape: EpisodeConfig) -> dict[str, Baseline]:
        return class_baselines(test)

    def describe(self, pool: Pool, shape: EpisodeConfig, units: str) -> str:
        """A warning says where the episodes are not the ones that were asked for."""
        ways, grouped = min(shape.ways, len(pool.members)), shape.within_group and pool.groups is not None
        if ways < shape.ways:
            warn(f"With only {ways} classes, episodes have that many ways, and not {shape.ways}.")
        if shape.within_group and not grouped:
            warn("These classes are in no groups, so episodes are drawn from all of them.")
        within = ", each within one group" if grouped else ""
        return f"{ways}-way {shape.shots}-shot episodes of {units} classes{within}"

    def calibrated_sizes(self, pool: Pool, ways: tuple[int, ...]) -> list[Size]:
        possible = sorted({min(count, len(pool.members)) for count in ways})
        sizes = [(shots, count) for shots in fillable_shots(pool) if shots for count in possible]
        return [
            (shots, count) for shots, count in sizes if shots == 1 or shots * count <= _LARGEST_CALIBRATED
        ]
