"""A search space over the columns of a run's table."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from taskwise.data.tables.cells import header_key
from taskwise.data.tables.columns import Category, Column
from taskwise.data.tables.columns.category import category_keys
from taskwise.data.tables.columns.logarithm import Logarithm
from taskwise.data.tables.columns.quantity import Quantity
from taskwise.data.tables.format import TableFormat
from taskwise.data.tables.trials import PARAMETER_PREFIX, as_cell
from taskwise.errors import TaskwiseError, listing, unknown, warn
from taskwise.models.trained import Trained
from taskwise.search.describing import read_space
from taskwise.search.space import Choice, Domain, Range, Space
from taskwise.search.surrogates import history_of

_NOTABLE, _CLIPPED = 0.25, 1.0  # distances from a column's training range, in widths of that range


def column_name(name: str, columns: Sequence[str]) -> str | None:
    """Find a setting among the columns, with or without the prefix of Optuna's `trials_dataframe`."""
    spellings = (PARAMETER_PREFIX + name, name)
    alike = [each for each in spellings if each in columns][:1]
    alike = alike or [column for column in columns if header_key(column) in map(header_key, spellings)]
    return alike[0] if len(alike) == 1 else None


def decoded(rows: np.ndarray, table: TableFormat) -> pd.DataFrame:
    """Convert encoded rows back to cells. Numbers are rounded to the digits that survive float32."""
    cells: dict[str, Any] = {}
    for column, span in table.spans():
        cells[column.name] = np.full(len(rows), np.nan)
        if isinstance(column, Category):
            indicators = rows[:, span][:, : len(column.shares)] + list(column.shares.values())
            keys = np.array(list(column.shares), object)[indicators.argmax(1)]
            cells[column.name] = pd.Series(np.where(indicators.max(1) > 0.9999, keys, None), dtype=object)
        elif isinstance(column, Quantity):
            values = column.axis(rows[:, span].astype(float))
            if not isinstance(column, Logarithm):
                values = values.round(5 - int(np.floor(np.log10(column.scale))))
            is_empty = rows[:, span.start + 1] > 0 if column.missing else False
            cells[column.name] = np.where(is_empty, np.nan, [float(f"{value:.6g}") for value in values])
    return pd.DataFrame(cells)


def past_rows(trained: Trained) -> pd.DataFrame:
    """Return the cells of some rows that past tasks tried. A method without a history keeps none."""
    history, table = history_of(trained.method), trained.format
    assert isinstance(table, TableFormat)
    return decoded(np.zeros((0, *table.shape)) if history is None else history.anchors.cpu().numpy(), table)


def as_cells(values: Sequence[Any] | pd.Series, column: Column) -> pd.Series:
    """Convert a setting's values to cells in the form that `decoded` gives. None becomes an empty cell."""
    cells = list(map(as_cell, values))
    if isinstance(column, Quantity):
        return pd.to_numeric(pd.Series(cells, dtype=object), errors="coerce").astype(float)
    return pd.Series(list(map(_key, cells)) if isinstance(column, Category) else cells, dtype=object)


@lru_cache(maxsize=10_000, typed=True)
def _key(cell: Hashable) -> str | None:
    key = category_keys(pd.Series([cell], dtype=object))[0]
    return None if pd.isna(key) else key


def unseen_choices(column: Column, domain: Domain) -> list[Any]:
    """Return the domain's values that the column cannot tell from its others. A range is named as one."""
    if isinstance(domain, Range):
        return [] if isinstance(column, Quantity) else ["a range of numbers"]
    cells, is_empty = (
        as_cells(domain.options, column),
        np.array([_key(as_cell(each)) is None for each in domain.options]),
    )
    is_known = cells.isin(column.categories) if isinstance(column, Category) else cells.notna()
    is_held = (is_known | is_empty) & ~cells.duplicated()
    return [option for option, held in zip(domain.options, is_held, strict=True) if not held]


def distances(column: Column, domain: Domain) -> np.ndarray:
    """Measure how far values all over the domain lie outside the column's training range, in its widths."""
    if not isinstance(column, Quantity):
        return np.zeros(1)
    if isinstance(domain, Range):
        return column.distance(torch.tensor(domain.at(np.linspace(0.02, 0.98, 25)))).numpy()
    return column.distance(torch.tensor(as_cells(domain.options, column).to_numpy())).numpy()


def is_beyond_reach(column: Column, domain: Domain) -> bool:
    """Whether part of the domain lies where the column's features no longer change."""
    return bool(distances(column, domain).max() > _CLIPPED)


def past_extremes(column: Quantity) -> tuple[float, float]:
    """Return the least and the greatest value in training."""
    ends = np.linspace(column.low, column.high, 4)[1:3]
    low, high = column.axis((ends[:, None] - column.mean) / column.scale)
    return float(f"{low:.6g}"), float(f"{high:.6g}")


@dataclass(frozen=True)
class TableSpace:
    """A space whose settings are columns of a run's table.

    Attributes:
        space: Its settings are named as the columns are. Any other column is left empty.
        names: What the user calls each of them.
    """

    space: Space
    table: TableFormat
    names: Mapping[str, str]

    @classmethod
    def read(cls, given: Any, trained: Trained) -> Self:
        """Read a user's description of a space, and check it against what the run has seen."""
        if not isinstance(table := trained.format, TableFormat):
            raise TaskwiseError(
                "A space describes a table's columns, and this run has none. Give candidates."
            )
        (space, pairs), columns = read_space(given), [*table.names, *table.unused]
        found = {name: column_name(name, columns) for name in space.domains}
        for name, column in found.items():
            if column is None:
                raise unknown("setting", name, (each.removeprefix(PARAMETER_PREFIX) for each in columns))
            if list(found.values()).count(column) > 1:
                raise TaskwiseError(f"The space names the column {column!r} twice. Drop one of them.")
        if absent := [c.name for c in table.columns if c.name not in found.values() and not is_optional(c)]:
            raise TaskwiseError(
                f"The space lacks {listing(absent, 10)}, which the run was fitted on. Give each a range, "
                "a list of choices, or one fixed value."
            )
        bound = cls.of(space, table, {name: str(column) for name, column in found.items()})
        for column, domain in bound.space.domains.items():
            bound._require_known(column, domain)
            if bound.names[column] in pairs:
                bound._require_a_range(column, domain, past_rows(trained))
        return bound

    @classmethod
    def of(cls, space: Space, table: TableFormat, columns: Mapping[str, str]) -> Self:
        """Bind each setting to its column. A range that names no scale takes its column's."""
        space = space.renamed(columns)
        logarithms = {column.name for column in table.columns if isinstance(column, Logarithm)}
        domains = {
            name: replace(each, log=name in logarithms and each.low > 0)
            if isinstance(each, Range) and each.log is None
            else each
            for name, each in space.domains.items()
        }
        return cls(replace(space, domains=domains), table, {column: name for name, column in columns.items()})

    def cells(self, codes: np.ndarray) -> pd.DataFrame:
        """Return these rows as a table that the run can encode."""
        columns: dict[str, Any] = dict.fromkeys(self.table.names, np.nan)
        for (name, domain), each in zip(self.space.domains.items(), codes.T, strict=True):
            is_listed = name in self._options
            columns[name] = (
                self._options[name].reindex(each).reset_index(drop=True)
                if is_listed
                else domain.numbers(each)
            )
        cells = pd.DataFrame(columns, range(len(codes)))
        cells.attrs["dialect"] = self.table.dialect
        return cells

    def codes(self, cells: pd.DataFrame) -> np.ndarray:
        """Invert `cells`. A value that is not among its setting's choices becomes NaN."""
        codes = np.full((len(cells), len(self.space.domains)), np.nan)
        for place, (name, domain) in enumerate(self.space.domains.items()):
            if name in self._columns and isinstance(domain, Range):
                codes[:, place] = cells[name]
            elif name in self._options:
                known = cells[name].to_numpy()
                for code, cell in enumerate(self._options[name]):
                    codes[pd.isna(known) if pd.isna(cell) else known == cell, place] = code
        return codes

    def shown(self, codes: np.ndarray) -> pd.DataFrame:
        """Return these rows in the user's names and values."""
        return self.space.table(codes).rename(columns=self.names).infer_objects()

    @cached_property
    def _options(self) -> dict[str, pd.Series]:
        """The cells of each choice's options."""
        return {
            name: as_cells(domain.options, self._columns[name])
            for name, domain in self.space.domains.items()
            if isinstance(domain, Choice) and name in self._columns
        }

    @cached_property
    def _columns(self) -> dict[str, Column]:
        return {column.name: column for column in self.table.columns}

    def _require_known(self, name: str, domain: Domain) -> None:
        """Warn of values outside all past campaigns, and refuse those that the run cannot tell apart."""
        shown, column = self.names[name], self._columns.get(name)
        if column is None:
            if len(domain.options) > 1 if isinstance(domain, Choice) else domain.low < domain.high:
                raise TaskwiseError(
                    f"The setting {shown!r} never varied in the past campaigns, so the run cannot tell its "
                    "values apart. Give it one value, or fit again with trials in which it varies."
                )
            return
        if unseen := unseen_choices(column, domain):
            what = f"No past campaign had {shown!r} as {listing(unseen)}"
            if len(unseen) > 1 or isinstance(domain, Range) or not isinstance(column, Category):
                known = listing(column.categories, 30) if isinstance(column, Category) else "numbers"
                raise TaskwiseError(
                    f"{what}, and the run can search one new choice at most. Choose among {known}, or "
                    "fit again with trials that have these."
                )
            warn(f"{what}. It is taken for an average choice until it has been tried.")
        if isinstance(column, Quantity) and (
            (far := distances(column, domain)).max() > _NOTABLE or far.min() > 0
        ):
            low, high = past_extremes(column)
            what = (
                f"The space takes {shown!r} outside all past campaigns, which had it from {low:g} to {high:g}"
            )
            if is_beyond_reach(column, domain):
                raise TaskwiseError(
                    f"{what}, and by more than that range. Check its units and narrow it, or fit again with "
                    "trials out there."
                )
            warn(f"{what}. Predictions out there have wider intervals.")

    def _require_a_range(self, name: str, domain: Domain, past: pd.DataFrame) -> None:
        """Refuse two numbers in a file that may well be meant as two choices."""
        if isinstance(domain, Range) and name in past and domain.high - domain.low > domain.step:
            ends, tried = [domain.low, domain.high], past[name]
            if np.isin(ends, tried).all() and not tried.between(*ends, inclusive="neither").any():
                raise TaskwiseError(
                    f"{self.names[name]} = {ends} could be a range or two choices, as no past trial lies "
                    f"between them. Write {{low = {domain.low}, high = {domain.high}}} or "
                    f"{{choices = {ends}}}."
                )


def is_optional(column: Column) -> bool:
    """Whether some past trials left this setting empty."""
    if isinstance(column, Category):
        return column.complete and sum(column.shares.values()) < 1 - 1e-9
    return isinstance(column, Quantity) and column.missing > 0
