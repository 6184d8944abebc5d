"""Whatever a user calls DATA, as a collection or a synthetic family."""

import os
from typing import Any

from torch.utils.data import Dataset

from taskwise.config import DataConfig
from taskwise.data.arrays.datasets import as_tuple
from taskwise.data.benchmarks import locate
from taskwise.data.collection import Collection
from taskwise.data.formats import FORMATS
from taskwise.data.pool import FamilyPool
from taskwise.episodes import FAMILIES
from taskwise.errors import TaskwiseError

Data = Collection | FamilyPool


def is_family(given: object) -> bool:
    """Whether this is the name of a synthetic family."""
    return isinstance(given, str) and given in FAMILIES


def read_data(given: Any, config: DataConfig, training: bool = True) -> Data:
    """As `read`, where the name of a synthetic family will do too."""
    return FamilyPool(given) if is_family(given) else read(given, config, training)


def read(given: Any, config: DataConfig, training: bool = True) -> Collection:
    """Read labelled examples with the first format that knows them.

    Args:
        given: A path, a benchmark's name, a DataFrame, a PyTorch data set, or `(inputs, labels[, tasks])`.
        config: The settings for reading.
        training: Whether these are training data. Other data may lack what only training needs.
    """
    if isinstance(given, Collection):
        return given
    if isinstance(given, Dataset):
        given = as_tuple(given)
    if isinstance(given, str | os.PathLike):
        given = locate(given)
    if not isinstance(given, tuple) or len(given) in (2, 3):
        for kind in FORMATS.values():
            if (data := kind.read(given, config, training)) is not None:
                return data
    raise TaskwiseError(
        f"Cannot read a {type(given).__name__} as data. Pass a path, a DataFrame, a Dataset, or a tuple "
        "(inputs, labels)."
    )
