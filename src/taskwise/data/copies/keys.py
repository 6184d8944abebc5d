"""Integer keys that are equal for values that are the same up to rounding."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from taskwise.compute.randomness import derive
from taskwise.config import DataConfig
from taskwise.data.collection import Collection
from taskwise.data.comparable import Comparable
from taskwise.data.formats import format_of
from taskwise.data.tables.cells import header_key

_WIDEST_STEP = 0.002  # as a share of a standard deviation
_OFFSETS = (0.3819660113, 0.7152993446, 0.0486326779)  # irrational, so that no decimal lies on a cell's edge


def combined(*keys: np.ndarray) -> np.ndarray:
    """One 64-bit hash for each position of these integer arrays."""
    return derive(*keys)


def firsts(*keys: np.ndarray) -> np.ndarray:
    """For each position, the earliest position that has the same keys."""
    codes = pd.factorize(combined(*keys))[0]
    is_first = np.diff(np.maximum.accumulate(codes), prepend=-1) > 0
    return np.flatnonzero(is_first)[codes]


def counts(*keys: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
    """For each position, how many positions have the same keys. `among` marks the ones that are counted."""
    first = firsts(*keys)
    return np.bincount(first, among)[first].astype(int)


def are_first(*keys: np.ndarray) -> np.ndarray:
    """Whether each position is the earliest with its keys."""
    return firsts(*keys) == np.arange(len(keys[0]))


def steps_of(columns: pd.DataFrame, tasks: np.ndarray) -> list[float]:
    """For each column, the difference below which two numbers count as the same; 0 if it holds no numbers.

    That is a small share of the column's spread within a task, taken from the tasks that spread least, so
    that small tasks keep their detail beside large ones. The share shrinks as tasks grow, so that unrelated
    rows of one task seldom fall within a step of each other.
    """
    share = min(_WIDEST_STEP, 0.2 / np.bincount(tasks).max())
    groups, steps = pd.Categorical(tasks), []
    for _, cells in columns.items():
        if not pd.api.types.is_numeric_dtype(cells):
            steps.append(0.0)
            continue
        values = pd.Series(cells.to_numpy(float, na_value=np.nan)).where(np.isfinite)
        if not (values > np.floor(values)).any():
            steps.append(0.25)  # whole numbers are compared exactly
            continue
        by_task = values.groupby(groups, observed=True)
        spreads = by_task.std()
        varying = spreads[spreads > 1e-4 * by_task.mean().abs()]  # not a constant that was merely rounded
        spread = varying.quantile(0.05) if len(varying) > len(spreads) / 2 else values.std()
        steps.append(float(np.fmax(share * spread, 1e-12 * values.abs().max())))
    return steps


def hashed(columns: pd.DataFrame, steps: list[float], offset: float = _OFFSETS[0]) -> np.ndarray:
    """A hash of each row, with each column's numbers rounded to a grid of its step."""
    keys = [np.zeros(len(columns), np.uint64)]
    for (_, cells), step in zip(columns.items(), steps, strict=True):
        if step:
            values = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
            keys.append(np.where(np.isnan(values), 0.5, np.floor(values / step + offset)).view(np.uint64))
        else:
            keys.append(pd.util.hash_pandas_object(cells, index=False).to_numpy())
    return combined(*keys)


def keys_of(columns: pd.DataFrame, steps: list[float]) -> np.ndarray:
    """For each row, the position of the earliest row that is the same up to rounding.

    Two close numbers can lie on either side of a cell's edge, so rows are the same if they share a cell in
    any of three shifted grids.
    """
    keys = firsts(hashed(columns, steps))
    for offset in _OFFSETS[1:]:
        earliest = keys.copy()
        np.minimum.at(earliest, keys, keys[firsts(hashed(columns, steps, offset))])
        keys = earliest[earliest[keys]]
    return keys


@dataclass(frozen=True)
class Keyed:
    """Examples as keys, with one entry for each example in every array.

    Attributes:
        units: The number of each example's task or class.
        inputs: Equal for examples with the same input and time.
        targets: Equal for examples with the same target. In data without tasks, all are equal.
        values: The targets as numbers, or NaN for classes.
        target_step: The difference below which two targets are the same.
        can_coincide: Whether separate observations can have the same input.
    """

    units: np.ndarray
    inputs: np.ndarray
    targets: np.ndarray
    values: np.ndarray
    target_step: float
    can_coincide: bool

    @classmethod
    def of(cls, data: Collection, config: DataConfig, comparable: Comparable | None = None) -> Self:
        """The keys of these examples. `comparable` saves asking the format again."""
        comparable = comparable or format_of(data).comparable(data, config)
        units, columns = unit_numbers(data), without_identifiers(comparable.columns, config)
        inputs = keys_of(columns, steps_of(columns, units))
        if data.times is not None:
            inputs = firsts(inputs, pd.factorize(data.times)[0])
        target = target_column(data)
        (step,) = steps_of(target, units)
        values = target["target"].to_numpy(float) if step else np.full(len(data), np.nan)
        can_coincide = format_of(data).inputs_can_coincide and (
            data.tasks is not None or _are_coarse(columns, inputs)
        )
        return cls(units, inputs, keys_of(target, [step]), values, step, can_coincide)

    @property
    def has_targets(self) -> bool:
        """Whether the targets vary, which they never do in data without tasks."""
        return bool(np.ptp(self.targets))

    def __getitem__(self, rows: np.ndarray) -> "Keyed":
        arrays = (self.units[rows], self.inputs[rows], self.targets[rows], self.values[rows])
        return Keyed(*arrays, self.target_step, self.can_coincide)


def unit_numbers(data: Collection) -> np.ndarray:
    """Each example's position in `data.units`."""
    numbers = np.zeros(len(data), int)
    sizes = [len(rows) for rows in data.units.values()]
    numbers[np.concatenate(list(data.units.values()))] = np.repeat(np.arange(len(sizes)), sizes)
    return numbers


def target_column(data: Collection) -> pd.DataFrame:
    """The targets as numbers or as text. Without tasks a label only names the unit, so it is not compared."""
    if data.tasks is None:
        return pd.DataFrame({"target": np.zeros(len(data))})
    is_number = data.labels.dtype.kind in "iuf"
    return pd.DataFrame({"target": data.labels if is_number else data.labels.astype(str).astype(object)})


def without_identifiers(columns: pd.DataFrame, config: DataConfig) -> pd.DataFrame:
    """Without the columns of whole numbers or codes that never repeat, as a copy may have its own row id."""

    def is_identifier(name: object, cells: pd.Series) -> bool:
        is_whole = cells.dtype.kind in "iuf" and not (cells.iloc[:1000] % 1 > 0).any()
        return (
            (is_whole or holds_codes(name, cells, config)) and cells.iloc[:1000].is_unique and cells.is_unique
        )

    others = [name for name, cells in columns.items() if not is_identifier(name, cells)]
    return columns[others] if others and len(columns) >= 10 else columns


def holds_codes(name: object, cells: pd.Series, config: DataConfig) -> bool:
    """Whether the column holds strings that are not read as sentences."""
    return isinstance(cells.dtype, pd.StringDtype) and header_key(name) not in map(header_key, config.text)


def _are_coarse(columns: pd.DataFrame, inputs: np.ndarray) -> bool:
    """Whether no column is so fine-grained that it nearly tells the distinct inputs apart by itself."""
    distinct = columns[are_first(inputs)]
    return len(distinct) < 20 or bool((distinct.nunique() < 0.8 * len(distinct)).all())
