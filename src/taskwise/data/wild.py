"""Numbers that cannot be measurements: codes for "missing" such as -999, and slips such as a lost point."""

import numpy as np
import pandas as pd

from taskwise.errors import listing, warn

_CODES = np.array([10**digits - last for digits in range(2, 8) for last in (1, 0.1, 0.01)], np.float32)
_CODES = _CODES[_CODES % 10 > 0]  # those that have rounded up are ordinary numbers
_FEWEST_DISTINCT = 5
_GAP = 10


def _all_nines(values: np.ndarray) -> np.ndarray:
    """Compared in single precision, which is all that arrays keep."""
    return np.isin(np.abs(values).clip(max=1e30).astype(np.float32), _CODES)


def are_codes(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Which values are all nines, and lie well outside the range that real ones have."""
    reach = np.where(np.abs(values) < 100, 3, 2) * (high - low)
    outside = (values > high + reach) | (values < low - reach) | ((values < 0) & (low >= 0))
    return _all_nines(values) & outside


def wild_values(
    values: np.ndarray, tasks: np.ndarray | None = None, usual: tuple[float, ...] = ()
) -> np.ndarray:
    """Which values are codes, or lie ten times further from the others than those lie apart.

    A heavy tail has no such gap, and is left alone. So is a task that is on another scale as a whole.

    >>> wild_values(np.array([3.1, -999, 2.5, 4.0, 3.3, 2.9, 2.7, 3100])).nonzero()[0].tolist()
    [1, 7]

    Args:
        values: Numbers, of which NaN is never wild.
        tasks: Each value's task.
        usual: The ends of a range that is known to be real, for when the values are few.
    """
    values = np.asarray(values, np.float64)
    may_be_code = _all_nines(values)
    others = np.sort(values[np.isfinite(values) & ~may_be_code])
    known = np.append(others, usual)
    if not len(known) or known.min() == known.max():
        return np.zeros(len(values), bool)
    low, high = _before_the_gaps(others, usual)
    far = (values < low) | (values > high)
    if tasks is not None and far.any():
        far &= pd.Series(far).groupby(tasks).transform("mean").to_numpy() <= 0.5
    return np.where(may_be_code, are_codes(values, low, high), far)


def _before_the_gaps(ordered: np.ndarray, usual: tuple[float, ...]) -> tuple[float, float]:
    """The range that grows outwards from the middle 98% of the values, until it meets a wide gap."""
    tail = min(len(ordered) // 100 + 1, max(len(ordered) - 1, 0) // 2)
    middle = np.append(ordered[tail : len(ordered) - tail], usual)
    if not usual and len(np.unique(middle)) < _FEWEST_DISTINCT:
        return ordered[0], ordered[-1]
    low, high = middle.min(), middle.max()
    return -_last_before_a_gap(-ordered[::-1], -high, -low), _last_before_a_gap(ordered, low, high)


def _last_before_a_gap(ordered: np.ndarray, low: float, high: float) -> float:
    steps = np.append(high, ordered[ordered > high])
    is_gap = np.diff(steps) / _GAP > steps[:-1] - low
    return steps[np.append(is_gap, True).argmax()]


def tamed_array(rows: np.ndarray, tasks: np.ndarray) -> np.ndarray:
    """A table of floats with its columns' medians for its wild values. Other arrays stay as they are."""
    if rows.ndim != 2 or rows.dtype.kind != "f":
        return rows
    wild = np.column_stack([wild_values(column, tasks) for column in rows.T])
    if not wild.any():
        return rows
    cells = pd.Series(rows[wild], [f"row {row}, column {column}" for row, column in np.argwhere(wild)])
    warn_of_wild("The array of inputs", cells, "They count as their column's median.")
    return np.where(wild, np.nanmedian(np.where(wild, np.nan, rows), 0), rows)


def warn_of_wild(what: str, cells: pd.Series, outcome: str) -> None:
    """Name wild cells, which are indexed by what their rows are called, and say what becomes of them."""
    named = listing(f"{cell} in {row}" for row, cell in cells.items())
    warn(
        f"{what} has {named}, far from its other values. {outcome} "
        "If the values are right, pass --set data.keep_wild=true."
    )
