"""Telling copied rows from real repeats, within each task.

A *cell* is the rows of one task that have the same input. A *miss* is a row whose target is not its cell's
commonest, and a *near miss* is one whose target differs by a single step of rounding. Chance gives misses as
well as exact repeats, and copying gives exact repeats only.
"""

import numpy as np
import pandas as pd

from taskwise.compute.randomness import generator
from taskwise.data.copies.keys import Keyed, are_first, counts, firsts

_REPEATS_PER_MISS = 10  # chance explains up to this many repeats for each near miss
_ALWAYS_NEAR = 0.005  # this share of all misses counts as near, so that a rare chance tie is kept
_COMMON_TARGET = 0.1  # the share of rows from which one value, such as 0, counts as a class of its own
_FEWEST_DISTINCT = 4  # if tasks have fewer distinct rows, equal counts may be a balanced design


def are_copies(rows: Keyed) -> np.ndarray:
    """Whether each row is a copy of an earlier row of its task."""
    is_repeat = ~are_first(rows.units, rows.inputs, rows.targets)
    if not (rows.can_coincide and is_repeat.any()):
        return is_repeat
    is_copy = are_multiples(rows)
    is_copy[~is_copy] = _beyond_chance(rows[~is_copy])
    return is_copy


def are_multiples(rows: Keyed) -> np.ndarray:
    """The surplus rows of tasks in which every row stands a multiple of k times, as after a join.

    Of m equal rows the first m / k stay, so that a task's real repeats survive.
    """
    first = firsts(rows.units, rows.inputs, rows.targets)
    distinct, times = np.unique(first, return_counts=True)
    tasks = pd.factorize(rows.units)[0]
    factors, sizes = common_factors(tasks[distinct], times), np.bincount(tasks[distinct])
    shared = np.gcd.reduce(factors) if np.median(sizes) >= _FEWEST_DISTINCT else 1
    factors, times = factors // shared, times // shared
    # The other tasks show how often a row stands more than once by chance or by design.
    others = times[factors[tasks[distinct]] == 1]
    chance = max(0.1, ((others > 1).sum() + 1) / (len(others) + 2))
    is_multiplied = sizes * np.log(chance) < np.log(1e-4 / len(sizes))
    factors = shared * np.where(is_multiplied, factors, 1)
    return occurrence(first) >= counts(first) // factors[tasks]


def common_factors(tasks: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The greatest common divisor of `times` within each task."""
    factors = np.zeros(tasks.max() + 1, int)
    np.gcd.at(factors, tasks, times)
    return factors


def occurrence(keys: np.ndarray) -> np.ndarray:
    """For each position, how many earlier ones have its key."""
    return pd.Series(keys).groupby(keys, sort=False).cumcount().to_numpy()


def _beyond_chance(rows: Keyed) -> np.ndarray:
    """Mark all repeats if too few misses explain them. Common and rare targets are judged apart."""
    cells = firsts(rows.units, rows.inputs)
    is_first, times = are_first(cells, rows.targets), counts(cells, rows.targets)
    recurs = counts(rows.targets, among=is_first) >= 3
    is_common = np.isnan(rows.values) | (recurs & (counts(rows.targets) >= _COMMON_TARGET * len(cells)))
    distinct = pd.DataFrame(
        {"cell": cells, "times": times, "value": rows.values[firsts(rows.targets)], "recurs": recurs}
    )[is_first]
    # For a class, every other target is a near miss.
    misses = len(cells) - distinct.groupby("cell")["times"].max().sum()
    common, rare = ~is_first & is_common, ~is_first & ~is_common
    if common.any() and _explains_classes(rows, common.sum(), misses):
        common[:] = False
    if rare.any():
        near = _near_misses(distinct, rows.target_step) + _ALWAYS_NEAR * misses
        # If most misses are far ones, the noise spans many values, and ties are as rare as near misses.
        if rare.sum() <= near * np.interp(near / max(misses, 1), (0.4, 0.8), (2, _REPEATS_PER_MISS)):
            rare[:] = False
    return common | rare


def _near_misses(distinct: pd.DataFrame, step: float) -> int:
    """How many rows share a cell with a row whose target is the next value on the target's own grid."""
    ordered = distinct.sort_values(["cell", "value"])
    grid, places = np.unique(ordered["value"], return_inverse=True)
    finest = max(2 * step, np.diff(grid).min(initial=np.inf))
    times, gaps = ordered["times"].to_numpy(), np.diff(ordered["value"])
    # A grid may be uneven, as that of logged counts is. Its values then show themselves by recurring.
    is_next = (gaps <= 1.5 * finest) | ((np.diff(places) == 1) & ordered["recurs"].to_numpy()[1:])
    return int(np.minimum(times[1:], times[:-1])[is_next & (np.diff(ordered["cell"]) == 0)].sum())


def _explains_classes(rows: Keyed, repeats: int, misses: int) -> bool:
    """Whether chance explains this many repeats of common targets.

    The inputs may nearly determine a class, so that misses are few. Then the inputs themselves must repeat
    within tasks about as often as when they are shuffled among the tasks: roughly, if there are some misses,
    and closely if there are none.
    """
    shuffled = generator(0, "chance").permutation(rows.inputs)
    seen, expected = ((~are_first(rows.units, inputs)).sum() for inputs in (rows.inputs, shuffled))
    if repeats <= _REPEATS_PER_MISS * misses * (5 if seen <= 5 * expected else 1):
        return True
    return bool(-0.05 * expected - expected**0.5 <= seen - expected <= 0.3 * expected + 2 * expected**0.5)
