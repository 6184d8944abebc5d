"""Benchmarks by name: where each is looked for, where it comes from, and which layouts are tried."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from taskwise.data.benchmarks import cifar, folders, packed
from taskwise.data.collection import Collection
from taskwise.episodes import FAMILIES
from taskwise.errors import TaskwiseError


@dataclass(frozen=True)
class Benchmark:
    """A benchmark that is known by name.

    Attributes:
        about: The line that `taskwise data list` shows.
        archives: Each official download address, with the MD5 that its publisher or torchvision states.
    """

    about: str
    archives: dict[str, str] = field(default_factory=dict)


_CIFAR = {"https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz": "eb9058c3a382ffc7106e4002c42a8d85"}
_CUB = "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz"
_OMNIGLOT = "https://raw.githubusercontent.com/brendenlake/omniglot/master/python/images_{}.zip"

BENCHMARKS = {
    "omniglot": Benchmark(
        "1,623 handwritten characters, split 1,028 / 172 / 423",
        {
            _OMNIGLOT.format("background"): "68d2efa1b9178cc56df9314c21c6e718",
            _OMNIGLOT.format("evaluation"): "6b91aef0f799c5bb55b94e3f2daec811",
        },
    ),
    "cifar-fs": Benchmark("CIFAR-100, split 64 / 16 / 20", _CIFAR),
    "fc100": Benchmark("CIFAR-100, split 60 / 20 / 20 by superclass", _CIFAR),
    "cub": Benchmark("200 bird species, split 100 / 50 / 50", {_CUB: "97eceeb196236b17998738112f37df78"}),
    "mini-imagenet": Benchmark("100 ImageNet classes, split 64 / 16 / 20"),
    "tiered-imagenet": Benchmark("608 ImageNet classes, split 351 / 97 / 160"),
}

_LAYOUTS = (
    packed.read_pickles,
    packed.read_tiered,
    cifar.read_archive,
    cifar.read_folders,
    folders.read_omniglot,
    folders.read_cub,
    folders.read_listed,
)


def data_folder() -> Path:
    """Where benchmarks are kept."""
    return Path(os.environ.get("TASKWISE_DATA") or "data")


def locate(data: str | os.PathLike) -> Path:
    """The path itself, or the benchmark of that name in the data folder."""
    path = Path(data).expanduser()
    if not path.exists() and str(data) in BENCHMARKS:
        path = data_folder() / data
        if not path.exists():
            raise TaskwiseError(
                f"The benchmark {data} is not in {path.parent.absolute()}. Run `taskwise data get {data}`, "
                "set TASKWISE_DATA to the folder that holds it, or pass its path."
            )
    if not path.exists():
        raise TaskwiseError(
            f"{path} does not exist. Give the path of a table, a folder of images or an .npz file, or one "
            f"of the names {', '.join([*FAMILIES, *BENCHMARKS])}."
        )
    return path.absolute()


def read_benchmark(path: Path) -> Collection | None:
    """The benchmark at this path, or None if it is in none of the known layouts."""
    for layout in _LAYOUTS if path.is_dir() else (cifar.read_archive,):
        if (collection := layout(path)) is not None:
            return replace(collection, origin=str(path))
    entries = list(path.glob("[!._]*")) if path.is_dir() else []
    if len(entries) == 1 and entries[0].is_dir() and not entries[0].is_symlink():  # an archive's top folder
        collection = read_benchmark(entries[0])
        return collection and replace(collection, origin=str(path))
    return None
