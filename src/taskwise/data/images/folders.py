"""Folders of images: a class is a folder that holds images, and the folders above it are groups."""

import os
import unicodedata
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from taskwise.data.collection import Collection
from taskwise.data.images.lists import ImageList
from taskwise.errors import TaskwiseError, listing, warn

PART_NAMES = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


@cache
def _suffixes() -> frozenset[str]:
    """Those that Pillow opens, less data formats that it only recognises; HEIC is there to be reported."""
    known = {suffix for suffix, name in Image.registered_extensions().items() if name in Image.OPEN}
    return frozenset(known - {".h5", ".hdf", ".bufr", ".grib", ".mpg", ".mpeg", ".eps", ".ps"} | {".heic"})


def find_images(folder: Path) -> list[str]:
    """Every image file below a folder, in order. Hidden files and folders and `__MACOSX` are passed over."""
    found, visited = [], set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        folders[:] = [] if real in visited else sorted(name for name in folders if not _is_stray(name))
        if real not in visited:
            names = (name for name in sorted(files) if not _is_stray(name))
            found += [f"{parent}{os.sep}{n}" for n in names if n[n.rfind(".") :].lower() in _suffixes()]
        visited.add(real)
    return found


def passed_over(folder: str) -> list[str]:
    """The files below a folder that `find_images` does not return."""
    images = set(find_images(Path(folder)))
    files = (f"{parent}{os.sep}{name}" for parent, _, names in os.walk(folder) for name in sorted(names))
    return [os.path.relpath(file, folder) for file in files if file not in images]


def _is_stray(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def read_image_folder(folder: Path) -> Collection:
    """A class is named by its path below the folder, or below `train/`, `val/` or `test/` if it has those."""
    files = find_images(folder)
    parents = [file.rpartition(os.sep)[0] for file in files]
    places = {parent: Path(parent).relative_to(folder).parts for parent in set(parents)}
    tops = {place[0].lower() for place in places.values() if len(place) > 1}
    is_split = "train" in tops and len(tops & set(PART_NAMES)) > 0
    kept = [
        len(places[p]) > is_split and (not is_split or places[p][0].lower() in PART_NAMES) for p in parents
    ]
    if not any(kept):
        found = "holds images but no class folders" if files else "holds no images"
        raise TaskwiseError(
            f"{folder} {found}. Give each class a folder of images, such as {folder}/cat/1.jpg."
        )
    if not all(kept):
        strays = [file for file, keep in zip(files, kept, strict=True) if not keep]
        warn(f"Left out images that are in no class folder: {listing(strays, 3)}.")
    paths = [places[parent] for parent, keep in zip(parents, kept, strict=True) if keep]
    names = {path: unicodedata.normalize("NFC", "/".join(path[is_split:])) for path in set(paths)}
    labels = np.array([names[path] for path in paths])
    groups = np.array([names[path].rpartition("/")[0] for path in paths])
    return Collection(
        "images",
        ImageList.of([file for file, keep in zip(files, kept, strict=True) if keep]),
        labels,
        groups=groups if len(set(groups)) > 1 else None,
        parts=np.array([PART_NAMES[path[0].lower()] for path in paths]) if is_split else None,
        origin=str(folder),
    )
