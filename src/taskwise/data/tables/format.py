"""A table's columns as standardised features. Everything here is measured on training tasks only."""

from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel
from torch import Tensor

from taskwise.config import DataConfig
from taskwise.data.tables.cells import Dialect, as_text, header_key, holds_dates
from taskwise.data.tables.collect import find_column
from taskwise.errors import TaskwiseError, listing, warn

MOST_CATEGORIES = 50
_TRUTHS = {"true": "true", "yes": "true", "y": "true", "false": "false", "no": "false", "n": "false"}


def category_keys(column: pd.Series) -> pd.Series:
    """Text without its letter case, and with one spelling each for yes and no."""
    return as_text(column).str.lower().replace(_TRUTHS)


class Column(BaseModel, frozen=True):
    """A number or date becomes one feature, and a second that marks missing cells if training had any.

    A category becomes one feature for each of its commonest values. Every feature has mean 0, so a
    missing cell or an unseen category counts as the average.

    Attributes:
        low: With `high`, the range that numbers are clipped to: the training range, tripled.
        missing: The share of missing cells.
        shares: The share of rows in each category.
        complete: Whether `shares` lists every category that training had.
    """

    name: str
    type: Literal["number", "date", "category"]
    mean: float = 0.0
    scale: float = 1.0
    low: float = 0.0
    high: float = 0.0
    missing: float = 0.0
    shares: dict[str, float] = {}
    complete: bool = True

    @property
    def width(self) -> int:
        return len(self.shares) if self.type == "category" else 1 + (self.missing > 0)

    def features(self, cells: pd.Series, dialect: Dialect) -> np.ndarray:
        if self.type == "category":
            keys = category_keys(cells)
            codes = pd.Index(list(self.shares), dtype="str").get_indexer(keys)
            unseen = keys[(codes < 0) & keys.notna().to_numpy()]
            if self.complete and len(unseen):
                warn(f"Column {self.name!r} has values not seen in training: {listing(unseen.unique())}.")
            centred = np.eye(self.width + 1, self.width) - list(self.shares.values())
            centred[-1] = 0
            return centred.astype(np.float32)[codes]
        values = _values(cells, self.type, dialect)
        standard = np.nan_to_num((values.clip(self.low, self.high) - self.mean) / self.scale)
        return np.stack([standard, np.isnan(values) - self.missing], 1)[:, : self.width]


def _values(cells: pd.Series, kind: str, dialect: Dialect) -> np.ndarray:
    return dialect.days(cells) if kind == "date" else dialect.numbers(cells)


class TableFormat(BaseModel, frozen=True):
    """`decimal` and `day_first` are the training table's, for later tables that leave them open."""

    kind: Literal["table"] = "table"
    columns: list[Column]
    decimal: str | None = None
    day_first: bool | None = None

    @classmethod
    def fit(cls, frame: pd.DataFrame, config: DataConfig) -> Self:
        dialect: Dialect = frame.attrs["dialect"]
        categorical = {header_key(name) for name in config.categorical}
        measured = (_measured(cells, dialect, header_key(n) in categorical) for n, cells in frame.items())
        columns = [column for column in measured if column is not None]
        dates = (frame[find_column(frame, column.name)] for column in columns if column.type == "date")
        orders = [order for order in map(dialect.reads_day_first, dates) if order is not None]
        return cls(
            columns=columns, decimal=config.decimal, day_first=orders[0] if orders else config.day_first
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return (max(1, sum(column.width for column in self.columns)),)

    def encode(self, frame: pd.DataFrame) -> tuple[np.ndarray, dict[int, str]]:
        if not isinstance(frame, pd.DataFrame):
            names = [column.name for column in self.columns]
            if np.shape(frame)[1:] != (len(names),):
                raise TaskwiseError(f"Pass a DataFrame, or an array with the columns {listing(names, 30)}.")
            frame = pd.DataFrame(frame, columns=names)
        found = [find_column(frame, column.name) for column in self.columns]
        absent = [column.name for column, name in zip(self.columns, found, strict=True) if name is None]
        if absent:
            raise TaskwiseError(
                f"The table lacks the columns {listing(absent, 10)}, which the run was fitted on. "
                "Add them; their cells may be empty."
            )
        known = frame.attrs.get("dialect") or Dialect.of(frame[found], self.decimal)
        dialect = Dialect(known.decimal, self.day_first)
        features, start = np.zeros((len(frame), *self.shape), np.float32), 0
        for column, name in zip(self.columns, found, strict=True):
            features[:, start : start + column.width] = column.features(frame[name], dialect)
            start += column.width
        return features, {}

    def tensor(self, rows: Tensor) -> Tensor:
        return rows


def _measured(cells: pd.Series, dialect: Dialect, categorical: bool) -> Column | None:
    """None for a column that cannot help: one that is constant, or text that hardly ever repeats."""
    name, share = str(cells.name), dialect.numeric_share(cells)
    # A few words among many distinct numbers are mistakes, to be reported. Among a few they are categories.
    numeric = share == 1 or (share > 0.8 and cells.nunique() > 12)
    is_date = not categorical and holds_dates(cells)
    if categorical or not (numeric or is_date):
        counts = category_keys(cells).value_counts().sort_index().sort_values(ascending=False, kind="stable")
        if len(counts) > max(20, counts.sum() / 2) and not categorical:
            warn(f"Left out column {name!r}: nearly every row has its own text, as an identifier does.")
            return None
        shares = (counts.iloc[:MOST_CATEGORIES] / counts.sum()).to_dict()
        complete = len(counts) <= MOST_CATEGORIES
        return (
            Column(name=name, type="category", shares=shares, complete=complete) if len(counts) > 1 else None
        )
    kind: Literal["date", "number"] = "date" if is_date else "number"
    values = _values(cells, kind, dialect)
    known = values[~np.isnan(values)]
    if not len(known) or (np.ptp(known) == 0 and len(known) == len(values)):
        return None
    span = np.ptp(known)
    return Column(
        name=name,
        type=kind,
        mean=known.mean(),
        scale=known.std() if span else 1.0,
        low=known.min() - span,
        high=known.max() + span,
        missing=1 - len(known) / len(values),
    )
