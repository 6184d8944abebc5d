"""Rows that are copies of others. A copy in the support gives its query away, and so flatters a score."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from taskwise.compute.randomness import generator
from taskwise.data.collection import Collection
from taskwise.errors import listing, warn

if TYPE_CHECKING:
    from taskwise.data.pool import Pool

_MOST_NUMBERS = 20_000_000  # in one block of rows
_CLOSE = 0.002  # of a standard deviation


def warn_of_copied_rows(data: Collection, rows: np.ndarray) -> None:
    """Warn of copies within a task or class, and of one that repeats another, given the encoded `rows`."""
    is_number = data.labels.dtype.kind in "iuf" and np.isfinite(data.labels).all()
    labels = _keys(data.labels, data.labels) if is_number else pd.factorize(data.labels)[0]
    table = _table(data.units, _keys(rows, rows), labels)
    _warn_within(data, table)
    names = list(data.units)
    pairs = _repeats(table if data.tasks is not None else table.assign(label=table["inputs"]))
    if repeated := [f"{names[unit]} repeats {names[other]}" for unit, other in pairs]:
        warn(
            f"Some {data.noun} are copies of others: {listing(repeated)}. One that is held out is then not "
            "new, so scores will be too good. Keep one of each."
        )


def repeated_tasks(new: "Pool", old: "Pool") -> list[tuple[str, str]]:
    """The names of each task in `new` that repeats one in `old`, and of that one."""
    assert new.targets is not None and old.targets is not None
    old_table = _table(old.members, _keys(old.rows, old.rows), _keys(old.targets, old.targets))
    new_table = _table(new.members, _keys(new.rows, old.rows), _keys(new.targets, old.targets))
    new_table["unit"] += len(old.members)
    names = [*old.members, *new.members]
    pairs = _repeats(pd.concat([old_table, new_table], ignore_index=True))
    return [(names[unit], names[other]) for unit, other in pairs if other < len(old.members) <= unit]


def _table(units: dict[str, np.ndarray], inputs: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
    """The keys of the units' rows, unit by unit, and indexed by row."""
    rows = np.concatenate(list(units.values()))
    numbers = np.repeat(np.arange(len(units)), [len(members) for members in units.values()])
    return pd.DataFrame({"unit": numbers, "inputs": inputs[rows], "label": labels[rows]}, rows)


def _keys(rows: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """A hash of a few rounded projections, which rows that differ by rounding nearly always share.

    How close they must be is measured by the spread of the `reference` rows.
    """
    rows, sample = rows.reshape(len(rows), -1), reference[:: len(reference) // 500 + 1]
    scale = sample.reshape(len(sample), -1).std(0, dtype=np.float64)
    directions = generator(0, "copies").normal(size=(len(scale), 6)) if len(scale) > 1 else np.ones((1, 1))
    directions /= np.where(scale > 0, scale, 1)[:, None] * len(scale) ** 0.5 * _CLOSE
    blocks = np.array_split(rows, rows.size // _MOST_NUMBERS + 1)
    projections = np.concatenate([np.round(block @ directions) + 0.0 for block in blocks])
    return pd.util.hash_pandas_object(pd.DataFrame(projections), index=False).to_numpy()


def _warn_within(data: Collection, table: pd.DataFrame) -> None:
    """Coarse inputs and targets repeat by chance, as often as with each task's targets shuffled."""
    copies, by_chance = table.duplicated().to_numpy(), 0
    if copies.sum() < 0.02 * len(data):
        return
    if data.tasks is not None:
        shuffled = np.lexsort((generator(0, "chance").random(len(data)), table["unit"]))
        by_chance = table.assign(label=table["label"].to_numpy()[shuffled]).duplicated().sum()
    if copies.sum() > 1.3 * by_chance + 2 * by_chance**0.5 and copies.sum() - by_chance >= 0.02 * len(data):
        row = table.index[copies.argmax()]
        original = table.index.to_series().groupby([table[name] for name in table]).transform("first")[row]
        warn(
            f"{copies.sum():,} of {len(data):,} {data.format.noun} are copies of others in their own "
            f"{data.noun}, as {data.name(row)} is of {data.name(original)}. A copy in the support gives its "
            "query away, so scores will be too good. Remove duplicates that are not real repeats."
        )


def _repeats(table: pd.DataFrame) -> list[tuple[int, int]]:
    """Each unit that has most of its rows in an earlier one, and that one. Few labels can agree by chance."""
    first = table.groupby(["inputs", "label"])["unit"].transform("first")
    shared = table.assign(first=first)[first != table["unit"]].groupby(["unit", "first"])
    counts, sizes = shared.size()[shared["label"].nunique() >= 5], np.bincount(table["unit"])
    return [(unit, other) for (unit, other), count in counts.items() if count >= 0.8 * sizes[unit]]
