"""Tables as a kind of input."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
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
from taskwise.data.later import LaterConfig
from taskwise.data.query_files import from_files
from taskwise.data.tables.cells import Dialect, header_key, holds_dates
from taskwise.data.tables.collect import from_table
from taskwise.data.tables.columns import AnyColumn, Column, Number, kind_of
from taskwise.data.tables.columns.quantity import Quantity
from taskwise.data.tables.files import read_table
from taskwise.data.tables.headers import Headers, named_columns
from taskwise.data.tables.parsing import parsed
from taskwise.data.tables.suspects import warn_of_columns, warn_of_identifiers
from taskwise.data.tables.time_columns import warn_of_unordered_time
from taskwise.data.variables import Variable
from taskwise.data.wild import are_codes, wild_inputs
from taskwise.errors import TaskwiseError, listing, warn


class TableFormat(Format, frozen=True):
    """A table's columns as features. Everything here is measured on training tasks only.

    Attributes:
        columns: The columns that are used, in the order of their features.
        dialect: How the training table spelled its numbers and dates.
        unused: The training table's other inputs, which could not help.
        ranges: The least and the greatest training value of each column of numbers. A code such as -999
            that lies well outside counts as missing in later tables too.
    """

    wanted: ClassVar[str] = "a table's rows"
    also_takes: ClassVar[tuple[str, ...]] = ("arrays",)
    ignores: ClassVar[tuple[str, ...]] = ("image_size", "channels", "max_per_class")

    kind: str = "table"
    columns: list[AnyColumn]
    dialect: Dialect
    unused: list[str] = []
    ranges: dict[str, tuple[float, float]] = {}

    @classmethod
    def read(cls, given: Any, config: DataConfig, training: bool) -> Collection | None:
        trained, origin = cls._trained(config), None
        if isinstance(given, Path):
            expected = [*named_columns(config), *(trained.names if trained else ())]
            given, origin = read_table(given, expected), str(given)
        elif isinstance(given, tuple) and isinstance(given[0], pd.DataFrame):
            names = {"target": config.target or "target", "task": config.task or "task"}
            config, (frame, *arrays) = config.model_copy(update=names), given
            named = zip(names.values(), arrays, strict=False)
            given = frame.assign(**{str(name): as_labels(values, len(frame)) for name, values in named})
        if not isinstance(given, pd.DataFrame):
            return None
        return from_table(given, config, origin, training, trained.dialect if trained else None)

    @classmethod
    def _trained(cls, config: DataConfig) -> Self | None:
        return config.inputs if isinstance(config, LaterConfig) and isinstance(config.inputs, cls) else None

    @classmethod
    def tamed(cls, data: Collection, config: DataConfig) -> pd.DataFrame:
        frame, dialect = data.inputs, data.inputs.attrs["dialect"]
        if (trained := cls._trained(config)) is not None:
            known = {*map(header_key, [*trained.names, *trained.unused, *named_columns(config)])}
            if strangers := [header for header in frame.columns if header_key(header) not in known]:
                warn(f"The run does not use these columns: {listing(strangers)}.")
            return trained._parsed(frame, config, dialect)
        headers = Headers(frame)
        kinds = {headers.require(str(name)): kind_of(cells, dialect, config) for name, cells in frame.items()}

        def find_wild(header: object, values: np.ndarray) -> np.ndarray:
            return np.zeros(len(values), bool) if config.keep_wild else wild_inputs(data, header, values)

        return parsed(frame, kinds, dialect, find_wild)

    @classmethod
    def fit(cls, data: Collection, config: DataConfig) -> Self:
        frame, dialect = data.inputs, data.inputs.attrs["dialect"]
        columns: list[Any] = []
        unused, ranges = [], {}
        for header, cells in frame.items():
            is_key = header_key(header) in map(header_key, config.task_columns)
            # No new task has a known value in such a column.
            names_each_task = is_key and cells.nunique() == len(data.units)
            column = None if names_each_task else kind_of(cells, dialect, config).fit(cells, dialect, config)
            if column is None:
                unused.append(str(header))
                continue
            columns.append(column)
            if isinstance(column, Number) and not config.keep_wild:
                values = dialect.numbers(cells)
                ranges[column.name] = (np.nanmin(values), np.nanmax(values))
        if unused and not columns:
            raise TaskwiseError(
                f"No input is left to learn from: {listing(unused)} never vary, or never repeat. Add columns "
                "that do, or to learn only each task's level, leave those out with --drop."
            )
        return cls(columns=columns, dialect=dialect, unused=unused, ranges=ranges)

    @classmethod
    def fingerprint(cls, inputs: pd.DataFrame) -> memoryview:
        if not inputs.shape[1]:  # pandas 2 cannot hash no columns, and pandas 3 gives each row this
            return np.full(len(inputs), 3_527_539, np.uint64).data
        return pd.util.hash_pandas_object(inputs, index=False).to_numpy().data

    @classmethod
    def name(cls, inputs: pd.DataFrame, row: int) -> str:
        return f"row {inputs.index[row]}"

    @classmethod
    def warn_of_inputs(cls, data: Collection, config: DataConfig) -> None:
        warn_of_columns(data, config)
        warn_of_identifiers(data, config.order)
        warn_of_unordered_time(data, config)

    @property
    def names(self) -> list[str]:
        """The headers of the columns that are used."""
        return [column.name for column in self.columns]

    @property
    def shape(self) -> tuple[int, ...]:
        return (max(1, sum(column.width for column in self.columns)),)

    def spans(self) -> Iterator[tuple[Column, slice]]:
        """Each column, and where its features lie among a row's."""
        start = 0
        for column in self.columns:
            yield column, slice(start, start + column.width)
            start += column.width

    def tensors(self) -> dict[str, Tensor]:
        return {name: tensor for column in self.columns for name, tensor in column.tensors().items()}

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        for column in self.columns:
            column.restore(tensors)

    def queries(self, given: Any, config: DataConfig) -> Queries:
        return from_files(given, config, self.names, lambda queries: self._read_queries(queries, config))

    def _read_queries(self, queries: Queries, config: DataConfig) -> Queries:
        inputs = self._parsed(queries.inputs, config)
        for frame in (inputs, queries.inputs):
            if isinstance(frame, pd.DataFrame) and (order := Headers(frame).find(config.order)) is not None:
                cells = frame[order]
                dialect = Dialect.of(cells.to_frame(), config.decimal, config.day_first, self.dialect)
                times = dialect.days(cells) if holds_dates(cells) else dialect.numbers(cells)
                return replace(queries, inputs=inputs, times=times)
        return replace(queries, inputs=inputs)

    def _parsed(self, inputs: Any, config: DataConfig, dialect: Dialect | None = None) -> pd.DataFrame:
        """A later table's used columns, with its numbers and dates read."""
        frame = self._used(inputs)
        dialect = dialect or Dialect.of(frame, config.decimal, config.day_first, self.dialect)
        kinds = {name: type(column) for name, column in zip(frame.columns, self.columns, strict=True)}
        ranges = {
            name: self.ranges.get(column) for name, column in zip(frame.columns, self.names, strict=True)
        }

        def find_wild(header: object, values: np.ndarray) -> np.ndarray:
            usual = None if config.keep_wild else ranges[header]
            return np.zeros(len(values), bool) if usual is None else are_codes(values, *usual)

        return parsed(frame, kinds, dialect, find_wild)

    def _used(self, inputs: Any) -> pd.DataFrame:
        if not isinstance(inputs, pd.DataFrame):
            if np.shape(inputs)[1:] != (len(self.names),):
                raise TaskwiseError(
                    f"Pass a DataFrame, or an array with the columns {listing(self.names, 30)}."
                )
            return pd.DataFrame(np.asarray(inputs, object), columns=self.names).infer_objects()
        headers = list(map(Headers(inputs).find, self.names))
        if absent := [name for name, header in zip(self.names, headers, strict=True) if header is None]:
            raise TaskwiseError(
                f"The table lacks the columns {listing(absent, 10)}, which the run was fitted on. "
                f"Add them; their cells may be empty. It has: {listing(inputs.columns, 10)}."
            )
        return inputs[headers]

    def encode(self, inputs: Any) -> Encoded:
        frame = self._used(inputs)
        dialect = frame.attrs.get("dialect") or Dialect.of(frame, trained=self.dialect)
        features = np.zeros((len(frame), *self.shape), np.float32)
        for (column, span), (_, cells) in zip(self.spans(), frame.items(), strict=True):
            features[:, span] = column.features(cells, dialect)
        return Encoded(features)

    def describe(self, data: Collection, encoded: Encoded, config: DataConfig) -> list[str]:
        units = [f", in {unit}" if unit else "" for unit in map(self.dialect.unit, self.names)]
        columns = [f"  {c.name}: {c.describe()}{unit}" for c, unit in zip(self.columns, units, strict=True)]
        return [f"Target {config.target!r}: {config.problem}.", *columns]

    def axes(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        axes = {column.name: column.axis(rows[:, span]) for column, span in self.spans()}
        return {name: values for name, values in axes.items() if values is not None}

    def variables(self) -> list[Variable]:
        return [column.variable(span) for column, span in self.spans()]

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
