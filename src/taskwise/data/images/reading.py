"""Reading images from benchmarks, folders, paths, PIL images, bytes, arrays and tensors."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from taskwise.data.arrays.reading import as_labels, as_tasks
from taskwise.data.benchmarks import read_benchmark
from taskwise.data.collection import Collection
from taskwise.data.images.decode import Unreadable, opened
from taskwise.data.images.folders import find_images, read_image_folder, with_each_class_in_one_part
from taskwise.data.images.lists import ImageList
from taskwise.data.tables.frames import is_frame
from taskwise.errors import TaskwiseError, listing, warn

_MAY_HAVE_PAGES = (".tif", ".tiff", ".gif", ".webp", ".apng")


def from_path(path: Path, most_per_class: int | None, training: bool = True) -> Collection | None:
    """Read a benchmark or a folder of class folders. Returns None if the path is neither."""
    data = read_benchmark(path)
    if data is None and path.is_dir():
        data = read_image_folder(path)
        data = with_each_class_in_one_part(data) if training else data
        _warn_of_pages(data.inputs.items)
    if data is None or not most_per_class:
        return data
    return data[np.sort(np.concatenate([rows[:most_per_class] for rows in data.units.values()]))]


def from_tuple(images: Any, labels: Any, tasks: Any = None) -> Collection | None:
    """Read labelled paths, encoded bytes or PIL images. Returns None if the inputs are something else."""
    if is_frame(images) or not isinstance(images, Iterable):
        return None
    if not isinstance(next(iter(images), None), str | Path | bytes | Image.Image):
        return None
    items = list(images)
    _warn_of_pages(items)
    return Collection(
        "images", ImageList.of(items), as_labels(labels, len(items)), as_tasks(tasks, len(items))
    )


def unlabelled_images(given: Any) -> Sequence:
    """Turn one image, file or folder, or many of them, into a list of images."""
    if is_frame(given):
        raise TaskwiseError(
            "This model takes images, and got a table. Pass image files, folders or PIL images."
        )
    is_one = isinstance(given, str | os.PathLike | bytes | Image.Image) or not isinstance(given, Iterable)
    images: list = []
    for item in [given] if is_one or _is_one_array(given) else given:
        if not isinstance(item, str | os.PathLike):
            images.append(item.detach().cpu().numpy() if isinstance(item, Tensor) else item)
        elif not Path(item).exists():
            raise TaskwiseError(f"{item} does not exist. Check the path.")
        elif files := find_images(Path(item)) if Path(item).is_dir() else [str(item)]:
            images += files
        else:
            raise TaskwiseError(f"{item} holds no images. Pass image files, or folders of them.")
    _warn_of_pages(images)
    return images


def _is_one_array(given: Any) -> bool:
    """Whether this is one image and not a batch. Channels come last or, in a tensor, may come first."""
    if not isinstance(given, np.ndarray | Tensor) or given.ndim not in (2, 3):
        return False
    if given.ndim == 2 or given.shape[2] in (1, 3, 4):
        return True
    if len(given) == 3 and isinstance(given, np.ndarray):
        warn(f"Read an array of shape {given.shape} as three grey images. If it is one, put it in a list.")
    return len(given) == 3 and isinstance(given, Tensor)


def _warn_of_pages(images: Iterable) -> None:
    """Name the files that hold several frames, of which only the first is read."""
    stacks = []
    for image in images:
        if isinstance(image, str | Path) and str(image).lower().endswith(_MAY_HAVE_PAGES):
            with suppress(Unreadable), opened(image) as stored:
                stacks += [image] if getattr(stored, "is_animated", False) else []
    if stacks:
        warn(
            f"Only the first page is read of these stacks or animations: {listing(stacks, 3)}. "
            "To use another page, or a projection of all, save that as an image of its own."
        )
