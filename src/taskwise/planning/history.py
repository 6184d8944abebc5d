"""A table of histories, and the table of what is known of their future."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from taskwise.compute.console import note
from taskwise.compute.randomness import generator
from taskwise.config import DataConfig
from taskwise.data.lookalikes import plain_forms
from taskwise.data.tables.cells import header_key
from taskwise.data.tables.collect import task_ids
from taskwise.data.tables.columns.category import category_keys
from taskwise.data.tables.files import read_table
from taskwise.data.tables.frames import is_frame, plain_frame
from taskwise.data.tables.headers import Headers, named_columns
from taskwise.data.task_keys import TaskKeys
from taskwise.defaults.series import SHORT_HISTORY
from taskwise.errors import TaskwiseError, listing, warn

_MOST_SERIES, _MOST_ROWS = 1000, 150_000  # that a run is fitted on
_MANY_SHORT = 0.05  # the share of short series from which a series' attributes are worth learning from


def table_of(given: Any, config: DataConfig) -> pd.DataFrame:
    """Read a table's file, or take any library's frame, with its cells as they are."""
    if isinstance(given, str | os.PathLike):
        return read_table(Path(given).expanduser(), named_columns(config))
    if not is_frame(given):
        raise TaskwiseError(f"Cannot read a {type(given).__name__} as a table. Pass a path or a DataFrame.")
    return plain_frame(given, named_columns(config))


@dataclass(frozen=True)
class Histories:
    """The user's table, with each row's series.

    An *attribute* is a column that never changes within a series, such as its region.

    Attributes:
        frame: The table.
        keys: The headers of the columns that name a series, as `order` and `target` are of those columns.
        series: Each row's position among the `names`, or -1 if it names no series.
    """

    frame: pd.DataFrame
    keys: list
    order: Any
    target: Any
    series: np.ndarray
    names: list[str]

    @classmethod
    def of(cls, frame: pd.DataFrame, config: DataConfig) -> Self:
        """Find the named columns, and number the series."""
        headers = Headers(frame)
        order, target, *keys = map(
            headers.require, (str(config.order), str(config.target), *config.task_columns)
        )
        series, names = pd.factorize(TaskKeys.of(task_ids(frame, config.task_columns)))
        return cls(frame, keys, order, target, series, list(names))

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many values each series has."""
        return np.bincount(
            self.series[(self.series >= 0) & self.frame[self.target].notna()], minlength=len(self.names)
        )

    @cached_property
    def attributes(self) -> pd.DataFrame:
        """A row for each series, with its keys and its attributes."""
        is_named = self.series >= 0
        others = self.frame.drop(columns=[self.order, self.target, *self.keys])[is_named]
        grouped = others.apply(_one_spelling).groupby(self.series[is_named])
        fixed = [name for name in others.columns if grouped[name].nunique().max() <= 1]
        keys = self.frame.loc[is_named, self.keys].groupby(self.series[is_named]).first()
        return keys.join(grouped[fixed].first()) if fixed else keys

    def known_ahead(self, future: pd.DataFrame | None, dropped: list[str]) -> list:
        """List the columns that change within a series and that the `future` has, and say which it lacks."""
        unread = {*map(header_key, [self.order, self.target, *self.attributes.columns, *dropped])}
        changing = [name for name in self.frame.columns if header_key(name) not in unread]
        known = [
            name for name in changing if future is not None and Headers(future).find(str(name)) is not None
        ]
        if unknown := listing(name for name in changing if name not in known):
            if future is None:
                note(f"Not used: {unknown}. If you know their coming values, give those with --future.")
            else:
                warn(f"The future lacks these columns, so the forecast does without them: {unknown}.")
        return known

    def unused(self, known_ahead: list, has_new_series: bool) -> list[str]:
        """List the columns to drop. A series' history says more than its attributes, unless it is short."""
        is_needed = known_ahead or has_new_series or (self.sizes < SHORT_HISTORY).mean() >= _MANY_SHORT
        used = [self.order, self.target, *known_ahead, *(self.attributes.columns if is_needed else [])]
        lone_key = self.keys if len(self.keys) == 1 else []
        return [str(name) for name in self.frame.columns if name not in [*used, *lone_key]]

    def for_fitting(self, seed: int) -> pd.DataFrame:
        """Return whole series that have something to learn from: all of them, or a sample of many."""
        drawn = generator(seed, "series").permutation(np.flatnonzero(self.sizes > 1))
        count = min(_MOST_SERIES, max(int((self.sizes[drawn].cumsum() <= _MOST_ROWS).sum()), 30))
        if count < len(drawn):
            note(f"Fitting on {count:,} of the {len(self.names):,} series, and forecasting all of them.")
        return self.frame[np.isin(self.series, drawn[:count])] if len(drawn) else self.frame


def _one_spelling(cells: pd.Series) -> pd.Series:
    """Write texts that differ only in case, spacing or the like as the first of them is written."""
    if cells.dtype.kind != "O":
        return cells
    codes, distinct = pd.factorize(cells)
    spellings = pd.Series(distinct)
    firsts = spellings.groupby(plain_forms(category_keys(spellings))).transform("first")
    return firsts.reindex(codes).set_axis(cells.index)
