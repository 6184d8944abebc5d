"""Whatever a user gives as images: benchmarks, folders, paths and PIL images."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from taskwise.data.arrays.reading import as_labels, as_tasks
from taskwise.data.benchmarks import read_benchmark
from taskwise.data.collection import Collection
from taskwise.data.images.folders import find_images, read_image_folder
from taskwise.data.images.lists import ImageList
from taskwise.errors import TaskwiseError


def from_path(path: Path, most_per_class: int | None) -> Collection | None:
    """A benchmark or a folder of class folders, or None if the path is neither."""
    data = read_benchmark(path)
    if data is None and path.is_dir():
        data = read_image_folder(path)
    if data is None or not most_per_class:
        return data
    return data[np.sort(np.concatenate([rows[:most_per_class] for rows in data.units.values()]))]


def from_tuple(images: Any, labels: Any, tasks: Any = None) -> Collection | None:
    """Paths or PIL images with their labels, or None if the inputs are something else."""
    if hasattr(images, "columns") or not isinstance(next(iter(images), None), str | Path | Image.Image):
        return None
    count = len(images)
    return Collection("images", ImageList.of(list(images)), as_labels(labels, count), as_tasks(tasks, count))


def unlabelled_images(given: Any) -> Sequence:
    """One image, file or folder, or a list of them, as a list of images."""
    if isinstance(given, pd.DataFrame):
        raise TaskwiseError(
            "This model takes images, and got a table. Pass image files, folders or PIL images."
        )
    images: list = []
    for item in [given] if isinstance(given, str | os.PathLike | Image.Image) else given:
        if not isinstance(item, str | os.PathLike):
            images.append(item)
        elif not Path(item).exists():
            raise TaskwiseError(f"{item} does not exist. Check the path.")
        elif files := find_images(Path(item)) if Path(item).is_dir() else [str(item)]:
            images += files
        else:
            raise TaskwiseError(f"{item} holds no images. Pass image files, or folders of them.")
    return images
