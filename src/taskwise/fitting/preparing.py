"""The second stage of `fit`: splitting the data, and encoding each split as training tasks alone suggest."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from taskwise.compute.console import note
from taskwise.config import Config, DataConfig
from taskwise.data.arrays.format import ArrayFormat
from taskwise.data.calendar import FEWEST_ORIGINS, rolling_windows
from taskwise.data.collection import Collection, warn_if_small
from taskwise.data.pool import FamilyPool, Pool
from taskwise.data.preprocessing import Preprocessing
from taskwise.data.reading import Data
from taskwise.data.splits import Split, cross_validation, hold_out
from taskwise.data.targets import Targets
from taskwise.episodes.origins import Window
from taskwise.errors import TaskwiseError, quietly
from taskwise.fitting.trials import ranked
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
    def of(cls, data: Collection, split: Split, config: DataConfig, window: Window | None = None) -> Self:
        """Measure the preprocessing on the split's training part, and encode all of the data with it.

        With a `window`, the training part ends at its origin, and the validation part is asked what follows.
        """
        train = data.only(split.train)
        if window is not None and train.times is not None:
            train = train[np.flatnonzero(train.times <= window.origin)]
        preprocessing = Preprocessing.fit(data, train, config).model_copy(update={"window": window})
        pool = Pool.of(data, preprocessing)
        val = pool.only(split.val).future(window)
        pool = pool if config.goal is None else ranked(pool, data)
        return cls(
            preprocessing, Pools(pool.only(split.train).past(window), val if val.members else None), split
        )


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
    if config.data.forecast:
        preparation = _at_rolling_origins(data, config)
    else:
        preparation = _in_folds(data, config) if config.data.folds else _in_one_split(data, config)
    final = preparation.final
    assert isinstance(final.pools.train, Pool)
    if config.data.goal is None:  # trials often repeat their settings, and tie in their scores
        final.preprocessing.inputs.warn_of_leaks(data, final.pools.train.rows, final.split)
    return preparation


def _in_one_split(data: Collection, config: Config) -> Preparation:
    split = hold_out(data, config.data.held_out, config.seed)
    if config.data.train_on_validation:
        split = Split(sorted(split.train + split.val), [], split.test)
    note(f"{len(split.train)} {data.noun} to train, {len(split.val)} to validate, {len(split.test)} to test.")
    return Preparation(Prepared.of(data, split, config.data))


def _in_folds(data: Collection, config: Config) -> Preparation:
    if data.tasks is None:
        raise TaskwiseError("data.folds cross-validates over tasks, and this data has classes only. Drop it.")
    note(f"{len(data.units)} tasks: cross-validating over them, then training on all.")
    splits = cross_validation(data, config.data.folds, config.seed)
    whole = Prepared.of(data, Split(list(data.units), [], []), config.data)
    with quietly():
        folds = [Prepared.of(data, Split(split.train, split.test, []), config.data) for split in splits]
    return Preparation(whole, [fold for fold in folds if fold.pools.val is not None])


def _at_rolling_origins(data: Collection, config: Config) -> Preparation:
    """Each fold holds out some tasks, and every task's rows after an origin of its own."""
    if data.times is None:
        raise TaskwiseError("A forecast needs the table's calendar. Name that column with --order.")
    splits = cross_validation(data, max(config.data.folds, FEWEST_ORIGINS), config.seed)
    windows = rolling_windows(data.times, len(splits), config.data.horizon)
    note(
        f"{len(data.units)} tasks: forecasting held-out ones up to {windows[0].horizon:g} ahead in "
        f"{config.data.order!r} from {len(windows)} origins, then training on everything."
    )
    now = windows[0].model_copy(update={"origin": float(data.times.max())})
    whole = Prepared.of(data, Split(list(data.units), [], []), config.data, now)
    with quietly():
        folds = [
            Prepared.of(data, Split(split.train, split.test, []), config.data, window)
            for split, window in zip(splits, windows, strict=True)
            if isinstance(whole.pools.train, Pool)
            and whole.pools.train.only(split.train).past(window).members
        ]
    if not (folds := [fold for fold in folds if fold.pools.val is not None]):
        raise TaskwiseError(
            "At no origin are there both tasks with a past to train on and others with a future to test on. "
            "Add history, or pass --no-forecast."
        )
    return Preparation(whole, folds)
