"""From read data to pools, with all preprocessing measured on the training part."""

from dataclasses import dataclass
from typing import Self

from taskwise.config import DataConfig
from taskwise.data.arrays.reading import ArrayFormat
from taskwise.data.collection import Collection
from taskwise.data.images.format import ImageFormat
from taskwise.data.pool import FamilyPool, Format, Pool, Preprocessing
from taskwise.data.splits import Split
from taskwise.data.tables.format import TableFormat
from taskwise.data.targets import Targets, is_regression
from taskwise.episodes import FAMILIES
from taskwise.errors import TaskwiseError
from taskwise.training.meta_training import Pools


@dataclass(frozen=True)
class Prepared:
    preprocessing: Preprocessing
    pools: Pools
    split: Split

    @classmethod
    def of_family(cls, name: str) -> Self:
        pool = FamilyPool(FAMILIES[name])
        preprocessing = Preprocessing(inputs=ArrayFormat(shape=(1,)), targets=Targets())
        return cls(preprocessing, Pools(pool, pool), Split([], [], []))

    @classmethod
    def of(cls, data: Collection, split: Split, config: DataConfig) -> Self:
        train = data.only(split.train)
        preprocessing = Preprocessing(
            inputs=input_format(train, config), targets=_targets(data, train, config)
        )
        pool = Pool.of(data, preprocessing)
        val = pool.only(split.val)
        return cls(preprocessing, Pools(pool.only(split.train), val if val.members else None), split)


def input_format(data: Collection, config: DataConfig) -> Format:
    if data.kind == "table":
        return TableFormat.fit(data.inputs, config)
    if data.kind == "arrays":
        return ArrayFormat(shape=data.inputs.shape[1:])
    return image_format(config)


def image_format(config: DataConfig) -> ImageFormat:
    assert config.image_size and config.channels and config.mean and config.std
    if not len(config.mean) == len(config.std) == config.channels:
        raise TaskwiseError(
            f"data.mean and data.std need one value for each of the {config.channels} channels."
        )
    return ImageFormat(
        size=config.image_size,
        **config.model_dump(include={"channels", "centre_crop", "trim", "mean", "std"}),
    )


def _targets(data: Collection, train: Collection, config: DataConfig) -> Targets:
    if data.tasks is None:
        if config.problem == "regression" or (data.labels.dtype.kind == "f" and (data.labels % 1).any()):
            raise TaskwiseError(
                "Regression needs to know each example's task. Add an array `task` beside x and y."
            )
        return Targets(classes=[])
    if is_regression(data.labels, config.problem):
        return Targets.of_numbers(train.labels.astype(float))
    return Targets.of_classes(data.labels)
