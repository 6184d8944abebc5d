"""A table of histories, and the table of what is known of their future."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from taskwise.config import DataConfig
from taskwise.data.lookalikes import plain_forms
from taskwise.data.tables.collect import task_ids
from taskwise.data.tables.columns.category import category_keys
from taskwise.data.tables.files import read_table
from taskwise.data.tables.frames import is_frame, plain_frame
from taskwise.data.tables.headers import Headers, named_columns
from taskwise.data.task_keys import TaskKeys
from taskwise.errors import TaskwiseError
from taskwise.planning.survey import Survey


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
        fixed = [name for name in others.columns if (grouped[name].nunique() <= 1).all()]
        keys = self.frame.loc[is_named, self.keys].groupby(self.series[is_named]).first()
        return keys.join(grouped[fixed].first()) if fixed else keys

    @property
    def survey(self) -> Survey:
        """What is decided from the table as a whole."""
        return Survey(self.frame[:0], self.keys, self.order, self.target, list(self.attributes), self.sizes)

    def taken(self, series: np.ndarray) -> pd.DataFrame:
        """Return the rows of the series at these positions."""
        return self.frame[np.isin(self.series, series)] if len(series) else self.frame


def _one_spelling(cells: pd.Series) -> pd.Series:
    """Write texts that differ only in case, spacing or the like as the first of them is written."""
    if cells.dtype.kind != "O":
        return cells
    codes, distinct = pd.factorize(cells)
    spellings = pd.Series(distinct)
    firsts = spellings.groupby(plain_forms(category_keys(spellings))).transform("first")
    return firsts.reindex(codes).set_axis(cells.index)
