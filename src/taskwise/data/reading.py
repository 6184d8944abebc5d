"""Whatever a user calls DATA, as a collection or a family."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from torch.utils.data import Dataset

from taskwise.config import DataConfig
from taskwise.data.arrays.reading import as_labels, from_arrays, from_dataset, read_npz
from taskwise.data.benchmarks import locate, read_benchmark
from taskwise.data.collection import Collection
from taskwise.data.images.folders import read_image_folder
from taskwise.data.images.lists import ImageList
from taskwise.data.tables.collect import from_table
from taskwise.data.tables.files import read_table
from taskwise.episodes import FAMILIES
from taskwise.errors import TaskwiseError


def is_family(data: object) -> bool:
    return isinstance(data, str) and data in FAMILIES


def read(data: Any, config: DataConfig, training: bool = True) -> Collection:
    """A path, a benchmark's name, a DataFrame, a PyTorch data set, or `(inputs, labels[, tasks])`."""
    if isinstance(data, Collection):
        return data
    if isinstance(data, pd.DataFrame):
        return from_table(data, config, training=training)
    if isinstance(data, Dataset):
        return from_dataset(data)
    if isinstance(data, tuple) and len(data) in (2, 3):
        return _from_pair(data, config, training)
    if not isinstance(data, str | os.PathLike):
        raise TaskwiseError(
            f"Cannot read a {type(data).__name__} as data. Pass a path, a DataFrame, a Dataset, or a tuple "
            "(inputs, labels)."
        )
    path = locate(data)
    collection = read_benchmark(path)
    if collection is None and path.is_dir():
        collection = read_image_folder(path)
    if collection is not None:
        if not config.max_per_class:
            return collection
        firsts = [rows[: config.max_per_class] for rows in collection.units.values()]
        return collection[np.sort(np.concatenate(firsts))]
    if path.suffix.lower() == ".npz":
        arrays = read_npz(path)
        return from_arrays(arrays["x"], arrays["y"], arrays.get("task"), str(path))
    return from_table(read_table(path), config, str(path), training)


def _from_pair(data: tuple, config: DataConfig, training: bool) -> Collection:
    inputs, labels = data[:2]
    if isinstance(inputs, pd.DataFrame):
        named = config.model_copy(update={"target": config.target or "target", "task": config.task or "task"})
        columns = dict(zip((named.target, named.task), data[1:], strict=False))
        frame = inputs.assign(**{str(name): as_labels(v, len(inputs)) for name, v in columns.items()})
        return from_table(frame, named, training=training)
    if len(inputs) and isinstance(next(iter(inputs)), str | Path | Image.Image):
        tasks = as_labels(data[2], len(inputs), "task names").astype(str) if len(data) == 3 else None
        return Collection("images", ImageList.of(list(inputs)), as_labels(labels, len(inputs)), tasks)
    return from_arrays(*data)
