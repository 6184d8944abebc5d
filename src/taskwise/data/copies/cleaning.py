"""Leaving the copies out of a data set, before it is split."""

from dataclasses import replace

import numpy as np
import pandas as pd

from taskwise.config import DataConfig
from taskwise.data.collection import PARTS, Collection
from taskwise.data.copies.keys import Keyed, are_first, firsts
from taskwise.data.copies.rows import are_copies, are_multiples
from taskwise.data.copies.units import copied_units
from taskwise.data.formats import format_of, name_of
from taskwise.errors import listing, warn

_MOST_ROWS = 50_000  # about this many rows are enough to tell whether data is coarse


def without_copies(data: Collection, config: DataConfig) -> Collection:
    """The data without its copied tasks, classes and examples, which a warning names. Real repeats stay."""
    kept = originals(data, config)
    return data if len(kept) == len(data) else data[kept]


def originals(data: Collection, config: DataConfig) -> np.ndarray:
    """The positions that `without_copies` keeps.

    Of equal examples the first stays, and where the data comes split, the one in the earliest part.
    """
    if config.keep_copies:
        return np.arange(len(data))
    rows = Keyed.of(data, config)
    parts = np.zeros(len(data), int) if data.parts is None else pd.Index(PARTS).get_indexer(data.parts)
    kept = np.flatnonzero(~np.isin(rows.units, _copied_units(data, rows, parts)))
    kept = kept[np.argsort(parts[kept], kind="stable")]
    rows = rows[kept]
    if data.tasks is None and not rows.can_coincide:  # then a copy may lie in another class
        rows = replace(rows, units=np.zeros_like(rows.units))
    # Classes have no targets whose misses would show chance at work, and trials often tie.
    if config.goal or (data.tasks is None and rows.can_coincide):
        is_copy = are_multiples(rows)
    else:
        is_copy = are_copies(rows)
    _warn_of_copies(data, kept[is_copy], kept[firsts(rows.units, rows.inputs, rows.targets)][is_copy])
    return np.sort(kept[~is_copy])


def without_near_copies(support: Collection, config: DataConfig) -> Collection:
    """A support without the images or texts that repeat another of the same label and task.

    Near-copies can only be told before encoding. `times_given` finds all other copies, after it.
    """
    if config.keep_copies or format_of(support).inputs_can_coincide:
        return support
    rows = Keyed.of(support, config)
    sources = firsts(rows.units, rows.inputs, rows.targets)
    is_copy = sources != np.arange(len(support))
    _warn_of_copies(support, np.flatnonzero(is_copy), sources[is_copy])
    return support[np.flatnonzero(~is_copy)] if is_copy.any() else support


def has_real_repeats(data: Collection, config: DataConfig) -> bool:
    """Whether data without copies is so coarse that one row in a hundred still repeats within its unit."""
    if not format_of(data).inputs_can_coincide:
        return False
    step = len(data) // _MOST_ROWS + 1
    sample = data if step == 1 else data.only(list(data.units)[::step])
    rows = Keyed.of(sample, config)
    return rows.can_coincide and bool(are_first(rows.units, rows.inputs, rows.targets).mean() <= 0.99)


def _copied_units(data: Collection, rows: Keyed, parts: np.ndarray) -> list[int]:
    """Of two equal units, the one that stays is in the earlier part, or else larger, or else first."""
    starts = np.array([members[0] for members in data.units.values()])
    sizes = np.bincount(rows.units, are_first(rows.units, rows.inputs, rows.targets))
    copied, names = copied_units(rows, np.lexsort((starts, -sizes, parts[starts]))), list(data.units)
    if copied:
        named = listing(f"{names[unit]} repeats {names[copied[unit]]}" for unit in sorted(copied))
        warn(
            f"{len(copied):,} of {len(names):,} {data.noun} are copies of others, and are left out: {named}."
        )
    return list(copied)


def _warn_of_copies(data: Collection, copies: np.ndarray, sources: np.ndarray) -> None:
    if len(copies):
        pairs = zip(copies[:3].tolist(), sources[:3].tolist(), strict=True)
        named = ", ".join(f"{name_of(data, copy)} repeats {name_of(data, source)}" for copy, source in pairs)
        count, more = (
            f"{len(copies):,} of {len(data):,} {format_of(data).noun}",
            " and more" * (len(copies) > 3),
        )
        warn(f"{count} are copies of others, and are left out: {named}{more}.")
