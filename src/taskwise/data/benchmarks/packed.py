"""Benchmarks that come as one file of images for each part."""

import shutil
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from taskwise.data.benchmarks.pickles import as_str, read_pickle
from taskwise.data.collection import PARTS, Collection
from taskwise.data.images.lists import ImageList, digest
from taskwise.errors import TaskwiseError
from taskwise.storage.atomic import atomic_file, cache_entry

_PICKLES = [
    [f"miniImageNet_category_split_{part}.pickle" for part in ("train_phase_train", "val", "test")],
    [f"mini-imagenet-cache-{part}.pkl" for part in PARTS],
    [f"mini-imagenet-cache-{part}.pkl" for part in ("train", "validation", "test")],
    [f"CIFAR_FS_{part}.pickle" for part in PARTS],
    [f"FC100_{part}.pickle" for part in PARTS],
]


class _Chained:
    """Several sequences as one, without copying any."""

    def __init__(self, pieces: Sequence[Any]) -> None:
        self._pieces, self._starts = pieces, np.cumsum([0, *map(len, pieces)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, position: int) -> Any:
        piece = int(np.searchsorted(self._starts, position, "right")) - 1
        return self._pieces[piece][position - self._starts[piece]]


def _joined(parts: Sequence[tuple[Any, Any]], files: Sequence[Path]) -> Collection:
    """Join the three parts. Some layouts number each part's classes from 0, so labels get a part's name."""
    for (images, labels), file in zip(parts, files, strict=True):
        if len(images) != len(labels):
            raise TaskwiseError(f"{file} has {len(images)} images for {len(labels)} labels. Get it again.")
    names = np.repeat(PARTS, [len(labels) for _, labels in parts])
    labels = np.char.add(
        np.char.add(names, "-"), np.concatenate([np.array(classes, str) for _, classes in parts])
    )
    items = _Chained([images for images, _ in parts])
    return Collection("images", ImageList(items, np.arange(len(items)), tuple(files)), labels, parts=names)


def _present(folder: Path, names: Sequence[str]) -> list[Path] | None:
    paths = [folder / name for name in names]
    return paths if all(path.is_file() for path in paths) else None


def read_pickles(folder: Path) -> Collection | None:
    """Read miniImageNet, CIFAR-FS or FC100 as MetaOptNet, Ren et al., learn2learn and Torchmeta ship it."""
    for names in _PICKLES:
        if files := _present(folder, names):
            return _joined([_unpacked(read_pickle(file)) for file in files], files)
    return None


def _unpacked(content: Any) -> tuple[np.ndarray, np.ndarray]:
    if "class_dict" not in content:
        return content["data"], content["labels"]
    labels = np.empty(len(content["image_data"]), object)
    for name, rows in content["class_dict"].items():
        labels[rows] = as_str(name)
    return content["image_data"], labels


def read_tiered(folder: Path) -> Collection | None:
    """Read tieredImageNet from arrays in OpenCV's BGR order, or from lists of PNG files."""
    labels = _present(folder, [f"{part}_labels.pkl" for part in PARTS])
    if labels and (files := _present(folder, [f"{part}_images.npz" for part in PARTS])):
        images: list[Any] = [_mapped(file)[..., ::-1] for file in files]
    elif labels and (files := _present(folder, [f"{part}_images_png.pkl" for part in PARTS])):
        images = [[bytes(png) for png in read_pickle(file)] for file in files]
    else:
        return None
    classes = [
        pickled["labels" if "labels" in pickled else "label_specific"] for pickled in map(read_pickle, labels)
    ]
    return _joined(list(zip(images, classes, strict=True)), files)


def _mapped(file: Path) -> np.ndarray:
    """Memory-map the images of an `.npz` file. That takes an unzipped copy, which goes into the cache."""
    status = file.stat()
    with cache_entry(digest(str(file)), digest((status.st_size, status.st_mtime_ns))) as path:
        try:
            if not path.exists():
                with zipfile.ZipFile(file) as archive, archive.open("images.npy") as source:  # noqa: SIM117
                    with atomic_file(path) as partial, partial.open("wb") as target:
                        shutil.copyfileobj(source, target)
            return np.load(path, mmap_mode="r")
        except (zipfile.BadZipFile, KeyError) as error:
            raise TaskwiseError(
                f"Cannot read the array `images` from {file} ({error}). Get it again."
            ) from None
