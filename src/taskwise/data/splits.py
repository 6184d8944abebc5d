"""Holding out whole tasks, groups or classes."""

from dataclasses import dataclass

from taskwise.compute.randomness import generator
from taskwise.data.collection import PARTS, Collection
from taskwise.data.formats import format_of
from taskwise.errors import TaskwiseError, listing, warn

FEWEST_GROUPS = 7
FEWEST_CLASSES = 6
FEWEST_TASKS = 3


@dataclass(frozen=True)
class Split:
    """The names of the tasks or classes in each part."""

    train: list[str]
    val: list[str]
    test: list[str]

    @classmethod
    def empty(cls) -> "Split":
        """The split of what has no named tasks: a synthetic family, or an encoder that was not trained."""
        return cls([], [], [])

    @classmethod
    def whole(cls, data: Collection) -> "Split":
        """The split that trains on all of the data."""
        return cls(list(data.units), [], [])


def usable(data: Collection) -> Collection:
    """Without the tasks or classes that have one example, and so cannot give both support and query."""
    single = [name for name, rows in data.units.items() if len(rows) < 2]
    if len(single) == len(data.units):
        raise TaskwiseError(
            f"Each of the {len(single)} {data.noun} has a single example, and an episode needs one to learn "
            "from and one to predict. Add examples" + ("." if data.tasks is None else ", or check --task.")
        )
    if not single:
        return data
    warn(f"Left out {data.noun} with a single example: {listing(single)}.")
    return data.only([name for name, rows in data.units.items() if len(rows) > 1])


def hold_out(data: Collection, shares: tuple[float, float], seed: int) -> Split:
    """The data's own split where it has one, completed from its training part; else a seeded one."""
    given: dict[str, list[str]] = {part: [] for part in PARTS}
    for name, rows in data.units.items():
        given["train" if data.parts is None else data.parts[rows[0]]].append(name)
    bundles = _bundles(data, given["train"], seed)
    fewest = 1 if data.tasks is not None or len(bundles) < len(given["train"]) else 2
    if fewest == 2 and len(bundles) >= 20:
        fewest = 5  # enough for five-way episodes
    total = len(bundles)
    for part, share in zip(("val", "test"), shares, strict=True):
        if not given[part] and share:
            count = max(fewest, round(share * total))
            given[part], bundles = sorted(n for bundle in bundles[:count] for n in bundle), bundles[count:]
    if len(bundles) < fewest:
        raise too_few(data, len(given["train"]))
    return Split(sorted(name for bundle in bundles for name in bundle), given["val"], given["test"])


def cross_validation(data: Collection, folds: int, seed: int) -> list[Split]:
    """Return splits that each validate on other tasks, so that every task is held out exactly once."""
    if data.tasks is None:
        raise TaskwiseError("data.folds cross-validates over tasks, and this data has classes only. Drop it.")
    names = [bundle[0] for bundle in _bundles(data, list(data.units), seed)]
    if len(names) < FEWEST_TASKS:
        raise too_few(data, len(names))
    parts = [sorted(names[fold::folds]) for fold in range(min(folds, len(names)))]
    return [Split(sorted(set(names) - set(part)), part, []) for part in parts]


def too_few(data: Collection, count: int) -> TaskwiseError:
    """The error for data with only `count` tasks or classes to train on."""
    if data.tasks is not None:
        return TaskwiseError(
            f"Meta-learning needs at least {FEWEST_TASKS} tasks, and this has {count} to train on. "
            "Check that --task names the column that tells tasks apart."
        )
    encoder = format_of(data).ready_encoder
    remedy = f"taskwise adapt {encoder} {data.origin or 'FOLDER'}{format_of(data).adapt_flags} --out model"
    return TaskwiseError(
        f"{count} classes are too few to meta-train on: with some held out it takes {FEWEST_CLASSES}, and "
        "far more to do well." + (f" A pretrained encoder needs no training: {remedy}" if encoder else "")
    )


def _bundles(data: Collection, names: list[str], seed: int) -> list[list[str]]:
    """What is held out together, shuffled: whole groups if there are enough, else single units."""
    grouped: dict[str, list[str]] = {}
    if data.groups is not None:
        for name in names:
            grouped.setdefault(data.groups[data.units[name][0]], []).append(name)
    bundles = list(grouped.values()) if len(grouped) >= FEWEST_GROUPS else [[name] for name in names]
    return [bundles[position] for position in generator(seed, "split").permutation(len(bundles))]
