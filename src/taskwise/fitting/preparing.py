"""The second stage of `fit`: splitting the data, and encoding each split as its training part suggests."""

from dataclasses import dataclass, field
from typing import Self

from taskwise.config import Config, DataConfig
from taskwise.data.arrays.format import ArrayFormat
from taskwise.data.collection import Collection, warn_if_small
from taskwise.data.pool import FamilyPool
from taskwise.data.preprocessing import Preprocessing
from taskwise.data.reading import Data
from taskwise.data.splits import Split
from taskwise.errors import quietly
from taskwise.likelihoods import Number
from taskwise.scenarios import Scenario, Synthetic, scenario_for
from taskwise.training.meta_training import Pools


@dataclass(frozen=True)
class Prepared:
    """One split of the data, ready to train on.

    Attributes:
        preprocessing: What was measured on the training part.
        pools: The encoded training part, the validation part if there is one, and their scenario.
        split: The names of the tasks or classes in each part.
    """

    preprocessing: Preprocessing
    pools: Pools
    split: Split

    @classmethod
    def of_family(cls, name: str) -> Self:
        """Prepare a synthetic family, which trains and validates on its own endless tasks."""
        pool = FamilyPool(name)
        preprocessing = Preprocessing(inputs=ArrayFormat(shape=(1,), ranges=[(-5, 5)]), targets=Number())
        return cls(preprocessing, Pools(Synthetic(), pool, pool), Split.empty())

    @classmethod
    def of(cls, data: Collection, split: Split, config: DataConfig, scenario: Scenario) -> Self:
        """Measure the preprocessing on what the scenario lets training see, and encode all the data."""
        preprocessing = scenario.preprocessing(data, split, config)
        pool = scenario.pool(data, preprocessing)
        train = scenario.past(scenario.for_training(pool, data).only(split.train))
        val = scenario.future(pool.only(split.val))
        return cls(
            preprocessing, Pools(scenario, train, val if val.members else None, preprocessing.targets), split
        )


@dataclass(frozen=True)
class Preparation:
    """Every split of a `Splitting`, prepared."""

    final: Prepared
    folds: list[Prepared] = field(default_factory=list)


def prepare(data: Data, config: Config) -> Preparation:
    """Split the data as its scenario asks, and encode each split."""
    if isinstance(data, FamilyPool):
        return Preparation(Prepared.of_family(data.name))
    scenario, shape = (
        scenario_for(data, config.data),
        config.episodes if data.tasks is None else config.validation,
    )
    if not scenario.extrapolates:  # a forecast takes whatever history there is
        warn_if_small(data.units, data.noun, shape.shots)
    splitting = scenario.split(data, config)
    final = Prepared.of(data, splitting.final.split, config.data, splitting.final.scenario)
    with quietly():  # the final split has warned of whatever is wrong with the data
        folds = [Prepared.of(data, fold.split, config.data, fold.scenario) for fold in splitting.folds]
    return Preparation(final, [fold for fold in folds if fold.pools.val is not None])
