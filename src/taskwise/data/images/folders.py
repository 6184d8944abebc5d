"""Folders of images: a class is a folder that holds images, and the folders above it are groups."""

import os
import unicodedata
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from taskwise.data.collection import PARTS, Collection
from taskwise.data.images.lists import ImageList
from taskwise.errors import TaskwiseError, listing, warn

PART_NAMES = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
_LITTER = ("__MACOSX", "@eaDir", ".DS_Store", "Thumbs.db", "desktop.ini", "._")

Place = tuple[str, ...]
"""The names of the folders that lead from the top one to some images."""


@cache
def _suffixes() -> frozenset[str]:
    """The suffixes of image files: HEIF's and Pillow's, except formats that it cannot decode by itself."""
    known = {suffix for suffix, name in Image.registered_extensions().items() if name in Image.OPEN}
    known -= {".h5", ".hdf", ".bufr", ".grib", ".mpg", ".mpeg", ".eps", ".ps"}
    return frozenset(known | {".heic", ".heif", ".hif"})


def _scan(folder: Path) -> tuple[list[str], list[str]]:
    """The sorted image files below a folder, and everything that was skipped. Folders end in a slash."""
    images: list[str] = []
    others: list[str] = []
    visited = set()
    for parent, folders, files in os.walk(
        folder, onerror=lambda error: others.append(f"{error.filename}/"), followlinks=True
    ):
        real = os.path.realpath(parent)
        if real in visited or not (folders or files):  # a second link to a folder, or an empty one
            folders.clear()
            others.append(f"{parent}/")
            continue
        visited.add(real)
        others.extend(f"{parent}{os.sep}{name}/" for name in sorted(folders) if _is_hidden(name))
        folders[:] = sorted(name for name in folders if not _is_hidden(name))
        for name in sorted(files):
            is_image = name[name.rfind(".") :].lower() in _suffixes() and not _is_hidden(name)
            (images if is_image else others).append(f"{parent}{os.sep}{name}")
    return images, [other.removeprefix(f"{folder}{os.sep}") for other in others]


def _is_hidden(name: str) -> bool:
    return name.startswith((".", *_LITTER))


def find_images(folder: Path) -> list[str]:
    """Every image file below a folder, in order.

    A warning names the other files, except for operating systems' own and a benchmark's `splits/`.
    """
    images, others = _scan(folder)
    others = [o for o in others if not Path(o).name.startswith(_LITTER) and Path(o).parts[:1] != ("splits",)]
    if images and others:
        warn(f"Passed over in {folder}, as hidden, empty, linked twice or not images: {listing(others)}.")
    return images


def passed_over(folder: str) -> list[str]:
    """Every file and folder below this one that `find_images` does not return."""
    return _scan(Path(folder))[1]


def read_image_folder(folder: Path) -> Collection:
    """A class is named by its path below the folder, or below `train/`, `val/` or `test/` if it has those."""
    files = find_images(folder)
    parents = [file.rpartition(os.sep)[0] for file in files]
    places = {parent: Path(parent).relative_to(folder).parts for parent in set(parents)}
    is_split = any(place[0].lower() == "train" for place in places.values() if len(place) > 1)
    counts = Counter(places[parent] for parent in parents)
    classes = _class_folders(
        {
            p: n
            for p, n in counts.items()
            if len(p) > is_split and (not is_split or p[0].lower() in PART_NAMES)
        }
    )
    if not classes:
        holds = "holds images but no class folders" if files else "holds no images"
        raise TaskwiseError(
            f"{folder} {holds}. Give each class a folder of images, such as {folder}/cat/1.jpg."
        )
    homes = {file: classes.get(places[parent]) for file, parent in zip(files, parents, strict=True)}
    if strays := [file for file, home in homes.items() if home is None]:
        warn(f"Left out images that are in no class folder: {listing(strays, 3)}.")
    paths = [home for home in homes.values() if home is not None]
    names = {path: unicodedata.normalize("NFC", "/".join(path[is_split:])) for path in sorted(set(paths))}
    _warn_of_shared_names({path: (is_split and PART_NAMES[path[0].lower()], n) for path, n in names.items()})
    groups = np.array([names[path].rpartition("/")[0] for path in paths])
    if "" in groups and (nested := [name for name in names.values() if "/" in name]):
        warn(f"Some classes lie deeper than others, and each is a class of its own: {listing(nested)}.")
    return Collection(
        "images",
        ImageList.of([file for file, home in homes.items() if home is not None]),
        np.array([names[path] for path in paths]),
        groups=groups if len(set(groups)) > 1 else None,
        parts=np.array([PART_NAMES[path[0].lower()] for path in paths]) if is_split else None,
        origin=str(folder),
    )


def with_each_class_in_one_part(data: Collection) -> Collection:
    """Move all images of a class to the earliest part that has it, so that no trained class is scored.

    A held-out part that is left with a single class cannot fill an episode, and joins the training part.
    """
    if data.parts is None:
        return data
    given = pd.Series(pd.Index(PARTS).get_indexer(data.parts))
    parts = given.groupby(data.labels).transform("min")
    if not (shared := sorted(set(data.labels[parts != given]))):
        return data
    parts = parts.where(pd.Series(data.labels).groupby(parts).transform("nunique") > 1, 0)
    warn(
        f"Some classes appear in more than one of train/, val/ and test/: {listing(shared)}. Whole classes "
        "are held out, so each counts as one class of the earliest of its parts. If they are different "
        "classes, give their folders different names."
    )
    return replace(data, parts=np.array(PARTS)[parts])


def _class_folders(counts: dict[Place, int]) -> dict[Place, Place]:
    """Map each folder with images to its class, which is the outermost folder above it that has images.

    `counts` says how many images each folder holds. A folder with fewer images than sub-folders is a group
    with a stray preview in it, and not a class.
    """
    children = Counter(place[:-1] for place in counts)
    homes = {place for place, count in counts.items() if count >= children[place]}
    classes = {}
    for place in counts:
        if outer := [place[:depth] for depth in range(1, len(place) + 1) if place[:depth] in homes]:
            classes[place] = outer[0]
    if merged := [f"{'/'.join(place)} as {home[-1]}" for place, home in classes.items() if place != home]:
        warn(f"Counted folders within a class as part of it: {listing(merged)}.")
    return classes


def _warn_of_shared_names(classes: dict[Place, object]) -> None:
    """Name merged folders: those in both val/ and valid/, or whose accents are only encoded differently."""
    counts = Counter(classes.values())
    if shared := ["/".join(place) for place, name in classes.items() if counts[name] > 1]:
        warn(f"Merged folders that name the same class: {listing(shared)}.")
