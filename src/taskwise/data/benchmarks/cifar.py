"""CIFAR-FS and FC100, two class splits of CIFAR-100. A path with `fc100` in its name gets FC100."""

import tarfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from taskwise.data.benchmarks.pickles import as_str, read_pickle, unpickle
from taskwise.data.collection import Collection
from taskwise.data.images.folders import read_image_folder
from taskwise.data.images.lists import ImageList
from taskwise.errors import TaskwiseError

_FILES = ("train", "test", "meta")
_CIFAR_FS = {
    "val": "beaver beetle butterfly camel cattle crab crocodile flatfish lamp maple_tree motorcycle otter "
    "sea shark television tractor",
    "test": "baby bed bicycle chimpanzee fox leopard man pickup_truck plain poppy rocket rose snail "
    "sweet_pepper table telephone wardrobe whale woman worm",
}
_FC100 = {  # the classes of four superclasses each
    "val": "bear leopard lion tiger wolf camel cattle chimpanzee elephant kangaroo crab lobster snail spider "
    "worm hamster mouse rabbit shrew squirrel",
    "test": "beaver dolphin otter seal whale bee beetle butterfly caterpillar cockroach fox porcupine possum "
    "raccoon skunk baby boy girl man woman",
}


def _is_fc100(path: Path) -> bool:
    return "fc100" in path.name.lower()


def _parts(labels: np.ndarray, path: Path) -> np.ndarray:
    split = _FC100 if _is_fc100(path) else _CIFAR_FS
    return np.select([np.isin(labels, names.split()) for names in split.values()], list(split), "train")


def read_archive(path: Path) -> Collection | None:
    """Read the official Python archive, packed or not. Its training and test images are pooled."""
    for folder in (path, path / "cifar-100-python"):
        files = [folder / name for name in _FILES]
        if all(file.is_file() for file in files):
            return _pooled(list(map(read_pickle, files)), files, path)
    archive = path / "cifar-100-python.tar.gz" if path.is_dir() else path
    if not (archive.is_file() and archive.name == "cifar-100-python.tar.gz"):
        return None
    try:
        with tarfile.open(archive) as packed:
            members = (packed.extractfile(f"cifar-100-python/{name}") for name in _FILES)
            return _pooled([unpickle(member, archive) for member in members if member], [archive], path)
    except (tarfile.TarError, KeyError, EOFError) as error:
        raise TaskwiseError(f"Cannot read {archive} ({error}). Get it with `taskwise data get`.") from None


def _pooled(contents: list[Any], files: list[Path], path: Path) -> Collection:
    *halves, meta = contents
    images = np.concatenate([half["data"] for half in halves]).reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    names = np.array([as_str(name) for name in meta["fine_label_names"]])
    labels = names[np.concatenate([half["fine_labels"] for half in halves])]
    return Collection("images", ImageList.of(images, tuple(files)), labels, parts=_parts(labels, path))


def read_folders(folder: Path) -> Collection | None:
    """Read learn2learn's `cifar100/data/<class>/`, or FC100 from a copy of the CIFAR-FS folders."""
    for root in (folder, folder / "cifar100"):
        if (root / "splits" / "bertinetto").is_dir() and (root / "data").is_dir():
            data = read_image_folder(root / "data")
            return replace(data, parts=_parts(data.labels, folder))
    if _is_fc100(folder) and (folder / "test" / "bicycle").is_dir():
        data = read_image_folder(folder)
        return replace(data, parts=_parts(data.labels, folder))
    return None
