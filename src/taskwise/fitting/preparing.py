"""The second stage of `fit`: splitting the data, and encoding each split as training tasks alone suggest."""

from dataclasses import dataclass, field
from typing import Self

from taskwise.config import Config, DataConfig
from taskwise.console import note
from taskwise.data.arrays.format import ArrayFormat
from taskwise.data.collection import Collection, warn_if_small
from taskwise.data.pool import FamilyPool, Pool
from taskwise.data.preprocessing import Preprocessing
from taskwise.data.reading import Data
from taskwise.data.splits import Split, cross_validation, hold_out
from taskwise.data.targets import Targets
from taskwise.errors import TaskwiseError, quietly
from taskwise.training.meta_training import Pools


@dataclass(frozen=True)
class Prepared:
    """One split of the data, ready to train on.

    Attributes:
        preprocessing: What was measured on the training part.
        pools: The encoded training part, and the validation part if there is one.
        split: The names of the tasks or classes in each part.
    """

    preprocessing: Preprocessing
    pools: Pools
    split: Split

    @classmethod
    def of_family(cls, name: str) -> Self:
        """A synthetic family has endless tasks, so none need be held out."""
        pool = FamilyPool(name)
        preprocessing = Preprocessing(inputs=ArrayFormat(shape=(1,)), targets=Targets())
        return cls(preprocessing, Pools(pool, pool), Split.empty())

    @classmethod
    def of(cls, data: Collection, split: Split, config: DataConfig) -> Self:
        """Measure the preprocessing on the split's training part, and encode all of the data with it."""
        preprocessing = Preprocessing.fit(data, data.only(split.train), config)
        pool = Pool.of(data, preprocessing)
        val = pool.only(split.val)
        return cls(preprocessing, Pools(pool.only(split.train), val if val.members else None), split)


@dataclass(frozen=True)
class Preparation:
    """All the splits that one `fit` trains on.

    Attributes:
        final: What the run's own model trains on.
        folds: The splits of a cross-validation, whose validation parts choose and calibrate. Without
            them, the validation part of `final` does.
    """

    final: Prepared
    folds: list[Prepared] = field(default_factory=list)


def prepare(data: Data, config: Config) -> Preparation:
    """Split the data as the settings ask, and warn of what would make the scores misleading."""
    if isinstance(data, FamilyPool):
        return Preparation(Prepared.of_family(data.name))
    warn_if_small(data.units, data.noun, (config.episodes if data.tasks is None else config.validation).shots)
    return _in_folds(data, config) if config.data.folds else _in_one_split(data, config)


def _in_one_split(data: Collection, config: Config) -> Preparation:
    split = hold_out(data, config.data.held_out, config.seed)
    note(f"{len(split.train)} {data.noun} to train, {len(split.val)} to validate, {len(split.test)} to test.")
    prepared = Prepared.of(data, split, config.data)
    assert isinstance(prepared.pools.train, Pool)
    prepared.preprocessing.inputs.warn_of_leaks(data, prepared.pools.train.rows, split)
    return Preparation(prepared)


def _in_folds(data: Collection, config: Config) -> Preparation:
    if data.tasks is None:
        raise TaskwiseError("data.folds cross-validates over tasks, and this data has classes only. Drop it.")
    note(f"{len(data.units)} tasks: cross-validating over them, then training on all.")
    splits = cross_validation(data, config.data.folds, config.seed)
    whole = Prepared.of(data, Split(list(data.units), [], []), config.data)
    with quietly():
        folds = [Prepared.of(data, Split(split.train, split.test, []), config.data) for split in splits]
    return Preparation(whole, [fold for fold in folds if fold.pools.val is not None])
