"""Converting between Optuna's parameter values and the cells of a run's table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from taskwise.data.tables.cells import header_key
from taskwise.data.tables.columns import Category, Column
from taskwise.data.tables.columns.category import category_keys
from taskwise.data.tables.columns.quantity import Quantity
from taskwise.data.tables.format import TableFormat
from taskwise.data.tables.trials import PARAMETER_PREFIX

_MOVE_SIZES = (0.0, 0.03, 0.1, 0.3)  # standard deviations, as shares of a parameter's range


def column_of(name: str, table: TableFormat) -> Column | None:
    """The column for the parameter of this name, with or without the prefix of `trials_dataframe`."""
    by_key = {header_key(column.name): column for column in table.columns}
    return by_key.get(header_key(PARAMETER_PREFIX + name)) or by_key.get(header_key(name))


def unseen_values(column: Column, distribution: BaseDistribution) -> list[Any]:
    """The distribution's values that the column cannot hold, for a message. A range is named as one."""
    if not isinstance(distribution, CategoricalDistribution):
        return [] if isinstance(column, Quantity) else ["a range of numbers"]
    cells = as_cells(list(distribution.choices), column)
    known = cells.isin(list(column.shares)) if isinstance(column, Category) else cells.notna()
    empty = category_keys(pd.Series(distribution.choices, dtype=object)).isna()
    return [
        choice for choice, is_held in zip(distribution.choices, known | empty, strict=True) if not is_held
    ]


def as_cells(values: list[Any], column: Column) -> pd.Series:
    """Convert parameter values to cells: numbers, or keys of categories. None becomes an empty cell."""
    if isinstance(column, Category):
        return category_keys(pd.Series(values, dtype=object)).astype(object)
    return pd.Series(
        [float(value) if isinstance(value, int | float) else np.nan for value in values], dtype=float
    )


def as_value(cell: Any, column: Column, distribution: BaseDistribution) -> Any:
    """Convert a cell that the distribution allows back to the parameter's value."""
    if not isinstance(distribution, CategoricalDistribution):
        return round(cell) if isinstance(distribution, IntDistribution) else float(cell)
    cells = as_cells(list(distribution.choices), column)
    return distribution.choices[int((cells.isna() if pd.isna(cell) else cells == cell).argmax())]


def decoded(rows: np.ndarray, table: TableFormat) -> pd.DataFrame:
    """Convert encoded rows back to cells. Numbers are rounded to the five digits that survive float32."""
    cells: dict[str, Any] = {}
    for column, span in table.spans():
        if isinstance(column, Category):
            indicators = rows[:, span] + list(column.shares.values())
            keys = np.array(list(column.shares), object)[indicators.argmax(1)]
            cells[column.name] = pd.Series(np.where(indicators.max(1) > 0.999, keys, None), dtype=object)
        elif isinstance(column, Quantity):
            is_empty = rows[:, span.start + 1] > 0 if column.missing else False
            values = [float(f"{value:.5g}") for value in column.axis(rows[:, span].astype(float))]
            cells[column.name] = np.where(is_empty, np.nan, values)
    return pd.DataFrame(cells)


def as_table(settings: list[Mapping[str, Any]], table: TableFormat) -> pd.DataFrame:
    """A row for each trial's parameters. A parameter that a trial did not use is an empty cell."""
    names = {name for each in settings for name in each}
    by_column = {column.name: name for name in sorted(names) if (column := column_of(name, table))}
    cells = {
        c.name: as_cells([each.get(by_column.get(c.name, "")) for each in settings], c) for c in table.columns
    }
    return pd.DataFrame(cells)


def allowed(cells: pd.Series, column: Column, distribution: BaseDistribution) -> np.ndarray:
    """A mask of the cells whose values the distribution allows."""
    if isinstance(distribution, CategoricalDistribution):
        choices = as_cells(list(distribution.choices), column)
        return (cells.isin(choices.dropna()) | (cells.isna() & choices.isna().any())).to_numpy()
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    steps = (cells - distribution.low) / distribution.step if distribution.step else 0 * cells
    return (cells.between(distribution.low, distribution.high) & np.isclose(steps, steps.round())).to_numpy()


def varied(
    cells: pd.Series,
    column: Column,
    distribution: BaseDistribution,
    afresh: np.ndarray,
    random: np.random.Generator,
) -> pd.Series:
    """Perturb cells within the distribution. Those that are empty, or marked in `afresh`, are redrawn."""
    if isinstance(distribution, CategoricalDistribution):
        choices = as_cells(list(distribution.choices), column)
        drawn = choices.iloc[random.integers(len(choices), size=len(cells))].set_axis(cells.index)
        return cells.where(allowed(cells, column, distribution) & ~afresh, drawn)
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    low, high, step = distribution.low, distribution.high, distribution.step or 0
    to_scale, from_scale = (np.log, np.exp) if distribution.log else (np.positive, np.positive)
    # Half a step is added at each end, so that rounding gives the ends of a grid their full share.
    start, stop = to_scale(low - step / 2), to_scale(high + step / 2)
    moves = (stop - start) * random.choice(_MOVE_SIZES, len(cells)) * random.normal(size=len(cells))
    nearby = to_scale(cells.clip(low, high).to_numpy(float)) + moves
    drawn = random.uniform(start, stop, len(cells))
    values = from_scale(np.where(afresh | cells.isna(), drawn, nearby))
    values = low + np.round((values - low) / step) * step if step else values
    return pd.Series(values.clip(low, high), cells.index)
