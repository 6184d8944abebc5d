"""Rows that are copies of others. A copy in the support gives its query away, and so flatters a score."""

import numpy as np
import pandas as pd

from taskwise.data.collection import Collection
from taskwise.errors import listing, warn
from taskwise.randomness import generator

_MOST_NUMBERS = 20_000_000  # in one block of rows
_CLOSE = 0.002  # of a standard deviation


def warn_of_copied_rows(data: Collection, rows: np.ndarray) -> None:
    """Warn of copies within a task or class, and of one that repeats another, given the encoded `rows`."""
    units = np.empty(len(data), int)
    for number, members in enumerate(data.units.values()):
        units[members] = number
    inputs = _keys(rows.reshape(len(rows), -1))
    is_number = data.labels.dtype.kind in "iuf"
    labels = _keys(data.labels[:, None]) if is_number else pd.factorize(data.labels)[0].astype(np.uint64)
    table = pd.DataFrame({"unit": units, "inputs": inputs, "label": labels})
    _warn_within(data, table)
    _warn_between(data, table if data.tasks is not None else table.assign(label=0))


def _keys(rows: np.ndarray) -> np.ndarray:
    """A hash that rows nearly always share if they differ by rounding: that of a few rounded projections."""
    scale = rows[:: len(rows) // 2000 + 1].std(0, dtype=np.float64)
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
        ordered = table.sort_values("unit", kind="stable")
        shuffled = np.lexsort((generator(0, "chance").random(len(data)), ordered["unit"]))
        by_chance = ordered.assign(label=ordered["label"].to_numpy()[shuffled]).duplicated().sum()
    if copies.sum() > 1.3 * by_chance + 2 * by_chance**0.5 and copies.sum() - by_chance >= 0.02 * len(data):
        row = int(copies.argmax())
        original = int((table == table.iloc[[row]].to_dict("records")[0]).all(axis=1).argmax())
        warn(
            f"{copies.sum():,} of {len(data):,} {data.format.noun} are copies of others in their own "
            f"{data.noun}, as {data.name(row)} is of {data.name(original)}. A copy in the support gives its "
            "query away, so scores will be too good. Remove duplicates that are not real repeats."
        )


def _warn_between(data: Collection, table: pd.DataFrame) -> None:
    """Tasks with few distinct targets can agree by chance, so only those with many are compared."""
    first = table.groupby(["inputs", "label"])["unit"].transform("first")
    shared = table.assign(first=first)[first != table["unit"]].groupby(["unit", "first"])
    variety = shared["inputs" if data.tasks is None else "label"].nunique()
    names, sizes = list(data.units), np.bincount(table["unit"])
    pairs = [
        f"{names[unit]} repeats {names[other]}"
        for (unit, other), count in shared.size()[variety >= 5].items()
        if count >= 0.8 * sizes[unit]
    ]
    if pairs:
        warn(
            f"Some {data.noun} are copies of others: {listing(pairs)}. One that is held out is then not new, "
            "so scores will be too good. Keep one of each."
        )
