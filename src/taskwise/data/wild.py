"""Wild values: numbers that cannot be measurements.

A *code* stands for "missing", as -999 does. A *slip* is a typing error, such as a lost decimal point: it lies
far from the other values, nothing explains it, and it does not recur. Far values that do recur, or that
another column explains, are real peaks and stay.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pandas as pd
import scipy  # loads its slow subpackages only once they are used

from taskwise.data.collection import Collection
from taskwise.errors import listing, warn

_NINES = np.array([10**digits - last for digits in range(2, 8) for last in (1, 0.1, 0.01)], np.float32)
_NINES = _NINES[_NINES % 10 > 0]  # those that float32 has rounded up are ordinary numbers
_RARER_CODES = [int(str(digit) * count) for digit in (6, 7, 8) for count in range(2, 9)]
_RARER_CODES += [10**digits - last for digits in range(2, 9) for last in (2, 3)]
_RARER_CODES += [2**bits - last for bits in (8, 15, 16, 31, 32) for last in (0, 1)]
_FEWEST_DISTINCT = 5
_FEWEST_RECURRING = 5
_GAP = 10


def _all_nines(values: np.ndarray) -> np.ndarray:
    """Which values are written with nines alone. They are compared in float32, as arrays keep no more."""
    return np.isin(np.abs(values).clip(max=1e30).astype(np.float32), _NINES)


def are_codes(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Which values are all nines, and lie well outside the range of the real ones, `low` to `high`."""
    reach = np.where(np.abs(values) < 100, 3, 2) * (high - low)
    outside = (values > high + reach) | (values < low - reach) | ((values < 0) & (low >= 0))
    return _all_nines(values) & outside


def wild_values(
    values: np.ndarray,
    tasks: np.ndarray | None = None,
    usual: tuple[float, ...] = (),
    columns: Iterable[pd.Series] = (),
) -> np.ndarray:
    """Which values are codes or slips.

    A value is far if a gap of ten times the others' range parts it from them. A heavy tail has no such gap,
    and a task that is on another scale as a whole is not far.

    >>> wild_values(np.array([3.1, -999, 2.5, 4.0, 3.3, 2.9, 2.7, 3100])).nonzero()[0].tolist()
    [1, 7]

    Args:
        values: Numbers, of which NaN is never wild.
        tasks: Each value's task.
        usual: Values that are known to be real, which give a range when `values` are few.
        columns: The other columns of the same rows, which may explain a far value.
    """
    values = np.asarray(values, np.float64)
    nines = _all_nines(values)
    others = np.sort(values[np.isfinite(values) & ~nines])
    known = np.append(others, usual)
    if not len(known) or known.min() == known.max():
        return np.zeros(len(values), bool)
    low, high = _ordinary_range(others, usual)
    codes, far = are_codes(values, low, high), ((values < low) | (values > high)) & ~nines
    if tasks is not None and far.any():
        far &= pd.Series(far).groupby(tasks).transform("mean").to_numpy() <= 0.5
    if not far.any():
        return codes
    candidates = far & ~np.isin(np.abs(values), _RARER_CODES) & (np.abs(values) < 1e20)
    peaks = _explained(np.where(codes, np.nan, values), candidates, columns)
    peaks |= _recurring(values - (low + high) / 2, candidates & ~peaks)
    if peaks.any():  # 9999 is a price like any other among peaks from 8000 to 12000
        codes &= (values < values[peaks].min()) | (values > values[peaks].max())
    return codes | (far & ~peaks)


def _ordinary_range(ordered: np.ndarray, usual: tuple[float, ...] = ()) -> tuple[float, float]:
    """The range of the middle 98% of the values, grown outwards until it meets a wide gap."""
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


def _recurring(deviations: np.ndarray, far: np.ndarray) -> np.ndarray:
    """Which far values belong to a group of one sign and a like size: five rows, and one row in 2,000."""
    rows = np.flatnonzero(far)[np.argsort(deviations[far])]
    ratios = deviations[rows[1:]] / deviations[rows[:-1]]
    groups = np.append(0, (ratios < 1 / _GAP) | (ratios > _GAP))[: len(rows)].cumsum()
    recurring = np.zeros(len(far), bool)
    recurring[rows] = np.bincount(groups)[groups] >= max(_FEWEST_RECURRING, len(far) / 2000)
    return recurring


def _explained(values: np.ndarray, far: np.ndarray, columns: Iterable[pd.Series]) -> np.ndarray:
    """Which far values another column accounts for, unless they are far even among those."""
    explained = np.zeros(len(far), bool)
    for cells in columns:
        numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
        levels = pd.factorize(cells.astype(str) if cells.dtype == object else cells, use_na_sentinel=False)[0]
        explained |= _marked_by_level(far, levels)
        explained |= _at_the_top(far, numbers) | _at_the_top(far, -numbers) | _on_a_line(values, far, numbers)
    if explained.any():
        low, high = _ordinary_range(np.sort(values[explained]), (float(np.nanmedian(values)),))
        explained &= (low <= values) & (values <= high)
    return explained


def _marked_by_level(far: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Which far rows have a level, such as "surgery", that is mostly far and is not so by chance."""
    sizes, hits = np.bincount(levels), np.bincount(levels, far)
    marking = np.flatnonzero(2 * hits > sizes)
    rivals = np.searchsorted(
        np.sort(sizes), sizes[marking], "right"
    )  # an identifier has a level for each row
    chances = rivals * _chance(hits[marking], sizes[marking], far)
    return far & np.isin(levels, marking[chances < 0.002])


def _at_the_top(far: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Which far rows lie above a threshold in `numbers`, where three rows or more, and most, are far."""
    rows = np.flatnonzero(far & np.isfinite(numbers))
    sizes, hits = (
        np.searchsorted(np.sort(-among), -numbers[rows], "right") for among in (numbers, numbers[rows])
    )
    passes = (hits >= 3) & (2 * hits > sizes) & (_chance(hits, sizes, far) < 1e-4)
    return far & (numbers >= numbers[rows[passes]].min(initial=np.inf))


def _chance(hits: np.ndarray, sizes: np.ndarray, far: np.ndarray) -> np.ndarray:
    """The probability that `sizes` rows, taken at random, hold at least `hits` far ones."""
    return scipy.special.bdtrc(hits - 1, sizes, far.mean())


def _on_a_line(values: np.ndarray, far: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Which far values the least-squares line through the other rows predicts, within a factor of three."""
    ordinary = ~far & np.isfinite(values) & np.isfinite(numbers)
    if ordinary.sum() < _FEWEST_DISTINCT or not np.ptp(numbers[ordinary]):
        return np.zeros(len(far), bool)
    x, y = numbers - numbers[ordinary].mean(), values - values[ordinary].mean()
    with np.errstate(all="ignore"):
        is_related = np.corrcoef(x[ordinary], y[ordinary])[0, 1] ** 2 * ordinary.sum() > 9
        ratios = x * (x[ordinary] @ y[ordinary]) / (x[ordinary] @ x[ordinary]) / y
    return far & is_related & (ratios > 1 / 3) & (ratios < 3)


def input_columns(data: Collection, without: object = None) -> Iterator[pd.Series]:
    """The input columns of a table or a two-dimensional array, except the one with this header or place."""
    if isinstance(data.inputs, pd.DataFrame | np.ndarray) and data.inputs.ndim == 2:
        yield from (cells for header, cells in pd.DataFrame(data.inputs).items() if header != without)


def wild_inputs(data: Collection, header: object, values: np.ndarray) -> np.ndarray:
    """Which values of one input column are wild, given the other inputs and the target."""
    return wild_values(
        values, data.tasks, columns=chain(input_columns(data, header), [pd.Series(data.labels)])
    )


def tamed_array(data: Collection) -> np.ndarray:
    """A two-dimensional array of floats, with each wild value replaced by its column's median.

    Any other array is returned as it is.
    """
    rows = data.inputs
    if rows.ndim != 2 or rows.dtype.kind != "f":
        return rows
    wild = np.column_stack([wild_inputs(data, place, column) for place, column in enumerate(rows.T)])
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
