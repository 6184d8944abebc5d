"""A synthetic family of curves, which has endless tasks."""

from typing import final

from taskwise.config import DataConfig, EpisodeConfig
from taskwise.data.collection import Collection
from taskwise.data.pool import FamilyPool, Pool
from taskwise.episodes import FAMILIES, FamilySampler, Sampler
from taskwise.scenarios.base import CALIBRATED_SHOTS, Scenario, Size
from taskwise.scenarios.baselines import Baseline
from taskwise.scenarios.baselines.simple import CURVE_BASELINES


@final
class Synthetic(Scenario, frozen=True):
    """Every episode is a new curve of the family, so nothing need be held out."""

    kind: str = "synthetic"

    @classmethod
    def claims(cls, data: Collection, config: DataConfig) -> bool:
        return False

    def sampler(self, pool: FamilyPool, shape: EpisodeConfig) -> Sampler:
        return FamilySampler(FAMILIES[pool.name], shape.shots, shape.queries, shape.fewest_shots)

    def baselines(self, test: FamilyPool, train: Pool | None, shape: EpisodeConfig) -> dict[str, Baseline]:
        return CURVE_BASELINES

    def describe(self, pool: FamilyPool, shape: EpisodeConfig, units: str) -> str:
        return f"{shape.shots}-shot episodes of new tasks"

    def calibrated_sizes(self, pool: FamilyPool, ways: tuple[int, ...]) -> list[Size]:
        return [(shots, 1) for shots in CALIBRATED_SHOTS]
