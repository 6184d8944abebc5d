"""Finding tasks and classes that are copies of others under another name."""

import numpy as np
import pandas as pd

from taskwise.data.copies.keys import Keyed, are_first, combined, counts, firsts
from taskwise.data.copies.rows import common_factors

_FEWEST_SHARED = 4  # a copy shares half of its rows with its original, and this many if it has them
_RARE_TARGET = 0.02  # a target is rare if at most this share of the distinct rows has it
_FEWEST_ON_A_GRID = 12  # with coarsely rounded targets, smaller tasks can share half their rows by chance
_FEWEST_TARGETS = 8  # a unit is varied if it has this many distinct targets,
_FEWEST_UNUSUAL = 7  # or this many rows whose target is not its commonest


def copied_units(rows: Keyed, order: np.ndarray) -> dict[int, int]:
    """Each unit that is wholly or mostly a copy, and its original, which comes before it in `order`."""
    rank = np.argsort(order)
    # Each unit's twin is the first one in `order` that has exactly its rows.
    twins = order[firsts(unit_hashes(combined(rows.inputs, rows.targets), rows.units)[order])][rank]
    rows = rows[np.argsort(rank[rows.units], kind="stable")]
    rows = rows[are_first(rows.units, rows.inputs, rows.targets)]
    keys, sizes = combined(rows.inputs, rows.targets), np.bincount(rows.units)

    pairs = pd.DataFrame({"unit": rows.units, "original": rows.units[firsts(keys)]})
    shared = pairs[are_telling(rows) & (pairs["unit"] != pairs["original"])].value_counts()
    size = sizes[shared.index.get_level_values("unit")]
    mostly = shared[shared >= np.maximum(size / 2, size.clip(2, _FEWEST_SHARED))]

    wholly = np.flatnonzero((twins != np.arange(len(sizes))) & are_varied(rows))
    return dict(mostly.index[::-1].tolist()) | {int(unit): int(twins[unit]) for unit in wholly}


def are_telling(rows: Keyed) -> np.ndarray:
    """Whether each row is one that two units would hardly share by chance.

    It is so if its target is rare, or if the data's inputs are so fine-grained that they seldom come with a
    second target; but never if most units have the row.
    """
    is_held = are_first(rows.units, rows.inputs, rows.targets)
    is_few = counts(rows.inputs, rows.targets, among=is_held) <= max(2, (rows.units.max() + 1) / 2)
    if not rows.can_coincide:
        return is_few if rows.has_targets else np.ones(len(is_few), bool)
    is_distinct = are_first(rows.inputs, rows.targets)
    if rows.has_targets and are_first(rows.inputs).sum() >= 0.8 * is_distinct.sum():
        return is_few
    is_rare = counts(rows.targets, among=is_distinct) <= max(1, _RARE_TARGET * is_distinct.sum())
    is_rare &= counts(rows.targets, among=is_held) <= max(3, 5 * _RARE_TARGET * is_held.sum())
    if _are_crowded(rows[is_distinct]):
        is_rare &= counts(rows.units, among=is_held) >= _FEWEST_ON_A_GRID
    return is_few & is_rare & rows.has_targets


def _are_crowded(distinct: Keyed) -> bool:
    """Whether rows with the same input often have neighbouring targets, and so could as well be equal."""
    order = np.lexsort((distinct.values, distinct.inputs))
    finest = max(distinct.target_step, np.diff(np.unique(distinct.values)).min(initial=np.inf))
    is_next = (np.diff(distinct.values[order]) <= 1.5 * finest) & (np.diff(distinct.inputs[order]) == 0)
    return bool(is_next.sum() > 0.05 * len(order))


def are_varied(rows: Keyed) -> np.ndarray:
    """Whether each unit's target varies so much over its inputs that no other would equal it by chance.

    An input with several targets does not count, since every large task has it with all of them.
    """
    is_first = are_first(rows.units, rows.inputs, rows.targets)
    counted = is_first & (counts(rows.units, rows.inputs, among=is_first) == 1)
    targets = pd.Series(rows.targets[counted]).groupby(rows.units[counted])
    unusual = targets.size() - targets.value_counts().groupby(level=0).max()
    is_varied = (targets.nunique() >= _FEWEST_TARGETS) | (unusual >= _FEWEST_UNUSUAL)
    return is_varied.reindex(range(rows.units.max() + 1), fill_value=False).to_numpy(bool)


def unit_hashes(keys: np.ndarray, units: np.ndarray) -> np.ndarray:
    """A hash of all of each unit's keys, which is the same in any order and when all are repeated alike."""
    distinct, times = np.unique(firsts(units, keys), return_counts=True)
    owners, totals = units[distinct], np.zeros(units.max() + 1, np.uint64)
    np.add.at(totals, owners, combined(keys[distinct], times // common_factors(owners, times)[owners]))
    return totals
