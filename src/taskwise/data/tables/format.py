"""Tables as a kind of input."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.config import DataConfig
from taskwise.data.arrays.reading import as_labels
from taskwise.data.base import Encoded, Format, GraphInput, Queries
from taskwise.data.collection import Collection
from taskwise.data.query_files import from_files
from taskwise.data.tables.cells import Dialect, header_key
from taskwise.data.tables.collect import find_column, from_table
from taskwise.data.tables.columns import COLUMNS, AnyColumn, Column, Date
from taskwise.data.tables.columns.quantity import Quantity
from taskwise.data.tables.files import read_table
from taskwise.data.tables.identifiers import warn_of_identifiers
from taskwise.data.tables.time_columns import warn_of_unordered_time
from taskwise.errors import TaskwiseError, listing


class TableFormat(Format, frozen=True):
    """A table's columns as features. Everything here is measured on training tasks only.

    Attributes:
        columns: The columns that are used, in the order of their features.
        decimal: The decimal mark, for later tables that leave it open.
        day_first: Whether the training table's dates give the day first, for the same purpose.
    """

    wanted: ClassVar[str] = "a table's rows"
    also_takes: ClassVar[tuple[str, ...]] = ("arrays",)

    kind: str = "table"
    columns: list[AnyColumn]
    decimal: str | None = None
    day_first: bool | None = None

    @classmethod
    def read(cls, given: Any, config: DataConfig, training: bool) -> Collection | None:
        if isinstance(given, Path):
            return from_table(read_table(given), config, str(given), training)
        if isinstance(given, tuple) and isinstance(given[0], pd.DataFrame):
            names = {"target": config.target or "target", "task": config.task or "task"}
            config, (frame, *arrays) = config.model_copy(update=names), given
            named = zip(names.values(), arrays, strict=False)
            given = frame.assign(**{name: as_labels(values, len(frame)) for name, values in named})
        return from_table(given, config, training=training) if isinstance(given, pd.DataFrame) else None

    @classmethod
    def fit(cls, data: Collection, config: DataConfig) -> Self:
        frame, dialect = data.inputs, data.inputs.attrs["dialect"]
        columns: list[Any] = []
        day_first = []
        for _, cells in frame.items():
            kind = next(kind for kind in COLUMNS if kind.claims(cells, dialect, config))
            if (column := kind.fit(cells, dialect, config)) is not None:
                columns.append(column)
                day_first += [dialect.reads_day_first(cells)] if kind is Date else []
        order = next((first for first in day_first if first is not None), config.day_first)
        return cls(columns=columns, decimal=config.decimal, day_first=order)

    @classmethod
    def fingerprint(cls, inputs: pd.DataFrame) -> memoryview:
        return pd.util.hash_pandas_object(inputs, index=False).to_numpy().data

    @classmethod
    def name(cls, inputs: pd.DataFrame, row: int) -> str:
        return f"row {inputs.index[row]}"

    @classmethod
    def warn_of_inputs(cls, data: Collection, config: DataConfig) -> None:
        warn_of_identifiers(data, config.order)
        warn_of_unordered_time(data, config)

    @property
    def shape(self) -> tuple[int, ...]:
        return (max(1, sum(column.width for column in self.columns)),)

    def spans(self) -> Iterator[tuple[Column, slice]]:
        """Each column, and where its features lie among a row's."""
        start = 0
        for column in self.columns:
            yield column, slice(start, start + column.width)
            start += column.width

    def settings(self) -> dict[str, Any]:
        return {"day_first": self.day_first}

    def queries(self, given: Any, config: DataConfig) -> Queries:
        return from_files(given, config)

    def encode(self, inputs: Any) -> Encoded:
        frame = inputs if isinstance(inputs, pd.DataFrame) else self._as_frame(inputs)
        headers = [find_column(frame, column.name) for column in self.columns]
        absent = [column.name for column, header in zip(self.columns, headers, strict=True) if header is None]
        if absent:
            raise TaskwiseError(
                f"The table lacks the columns {listing(absent, 10)}, which the run was fitted on. "
                "Add them; their cells may be empty."
            )
        spelled = frame.attrs.get("dialect") or Dialect.of(frame[headers], self.decimal)
        dialect = Dialect(spelled.decimal, self.day_first)
        features = np.zeros((len(frame), *self.shape), np.float32)
        for (column, span), header in zip(self.spans(), headers, strict=True):
            features[:, span] = column.features(frame[header], dialect)
        return Encoded(features)

    def _as_frame(self, array: Any) -> pd.DataFrame:
        names = [column.name for column in self.columns]
        if np.shape(array)[1:] != (len(names),):
            raise TaskwiseError(f"Pass a DataFrame, or an array with the columns {listing(names, 30)}.")
        return pd.DataFrame(array, columns=names)

    def describe(self, data: Collection, encoded: Encoded, config: DataConfig) -> list[str]:
        columns = [f"  {column.name}: {column.describe()}" for column in self.columns]
        return [f"Target {config.target!r}: {config.problem}.", *columns]

    def axes(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        axes = {column.name: column.axis(rows[:, span]) for column, span in self.spans()}
        return {name: values for name, values in axes.items() if values is not None}

    def values_of(self, column: str, rows: Tensor) -> Tensor | None:
        for candidate, span in self.spans():
            if isinstance(candidate, Quantity) and header_key(candidate.name) == header_key(column):
                return rows[:, span.start].double() * candidate.scale + candidate.mean
        return None

    def graph_inputs(self) -> list[GraphInput]:
        return [column.graph_input(f"column{number}") for number, column in enumerate(self.columns)]

    def in_graph(self, inputs: list[Tensor]) -> Tensor:
        features = [column.in_graph(cells) for column, cells in zip(self.columns, inputs, strict=False)]
        return torch.cat(features or [torch.zeros_like(inputs[-1][:, None]).float()], 1)
