"""Tables as a kind of input."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.compute.console import note
from taskwise.config import DataConfig
from taskwise.data.arrays.reading import as_labels
from taskwise.data.base import Encoded, Format, GraphInput, Queries
from taskwise.data.collection import Collection
from taskwise.data.comparable import Comparable
from taskwise.data.graph.codes import without_codes
from taskwise.data.graph.dates import Dates
from taskwise.data.later import LaterConfig
from taskwise.data.query_files import from_files
from taskwise.data.tables.calendar import Calendar
from taskwise.data.tables.cells import Dialect, header_key
from taskwise.data.tables.collect import Training, from_table
from taskwise.data.tables.columns import AnyColumn, Column, Date, Number, kind_of
from taskwise.data.tables.columns.category import category_keys
from taskwise.data.tables.columns.quantity import Quantity
from taskwise.data.tables.files import read_table
from taskwise.data.tables.headers import Headers, named_columns
from taskwise.data.tables.parsing import parsed
from taskwise.data.tables.suspects import warn_of_columns, warn_of_identifiers
from taskwise.data.tables.task_column import misnamed_tasks
from taskwise.data.tables.time_columns import warn_of_unordered_time
from taskwise.data.tables.weights import query_weights
from taskwise.data.variables import Variable
from taskwise.data.wild import are_codes, wild_inputs
from taskwise.errors import TaskwiseError, listing, warn

_TASKS_KEPT = 1000


class TableFormat(Format, frozen=True):
    """Turns a table's columns into features. Their scales and categories come from training tasks only.

    Attributes:
        columns: The columns that are used, in the order of their features.
        dialect: How the training table spelled its numbers and dates.
        unused: The training table's other inputs, which never varied or never repeated.
        ranges: The least and the greatest training value of each column of numbers. A code such as -999
            that lies well outside counts as missing in later tables too.
        tasks: The keys of some training tasks, by which a later table's misnamed task column is recognised.
    """

    wanted: ClassVar[str] = "a table's rows"
    also_takes: ClassVar[tuple[str, ...]] = ("arrays",)
    ignores: ClassVar[tuple[str, ...]] = ("image_size", "channels", "max_per_class")

    kind: str = "table"
    columns: list[AnyColumn]
    dialect: Dialect
    unused: list[str] = []
    ranges: dict[str, tuple[float, float]] = {}
    tasks: list[str] = []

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
        if trained is not None and (refusal := trained._misnamed_tasks(given, config)):
            raise TaskwiseError(refusal)
        return from_table(given, config, origin, training, trained._training if trained else None)

    @classmethod
    def _trained(cls, config: DataConfig) -> Self | None:
        return config.inputs if isinstance(config, LaterConfig) and isinstance(config.inputs, cls) else None

    @classmethod
    def tamed(cls, data: Collection, config: DataConfig) -> pd.DataFrame:
        frame, dialect = data.inputs, data.inputs.attrs["dialect"]
        if (trained := cls._trained(config)) is not None:
            if strangers := trained._unknown_columns(frame, config):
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
        tasks = list(data.units)[:: len(data.units) // _TASKS_KEPT + 1]
        return cls(columns=columns, dialect=dialect, unused=unused, ranges=ranges, tasks=tasks)

    @classmethod
    def fingerprint(cls, inputs: pd.DataFrame) -> memoryview:
        if not inputs.shape[1]:  # pandas 2 cannot hash no columns, and pandas 3 gives each row this
            return np.full(len(inputs), 3_527_539, np.uint64).data
        return pd.util.hash_pandas_object(inputs, index=False).to_numpy().data

    @classmethod
    def name(cls, inputs: pd.DataFrame, row: int) -> str:
        return f"row {inputs.index[row]}"

    @classmethod
    def name_each(cls, inputs: pd.DataFrame) -> list[str]:
        return [f"row {label}" for label in inputs.index]  # far quicker than looking each one up

    @classmethod
    def warn_of_inputs(cls, data: Collection, config: DataConfig) -> None:
        calendar = data.inputs.attrs["dialect"].calendar(config.order)
        if calendar is not None:
            undo = " If they are plain numbers, pass --set data.date_format=number." * calendar.is_coded
            note(f"Column {config.order!r} holds {calendar.describe()}.{undo}")
        warn_of_columns(data, config)
        warn_of_identifiers(data, config.order)
        warn_of_unordered_time(data, config)

    @classmethod
    def comparable(cls, data: Collection, config: DataConfig) -> Comparable:
        """Without the task columns, since a copied task has another name."""
        keys = {*map(header_key, config.task_columns)}
        columns = {header_key(name): cells for name, cells in data.inputs.items()}
        columns = {
            name: category_keys(cells).str.replace(r"\s+", " ", regex=True)
            if cells.dtype.kind == "O"
            else cells
            for name, cells in columns.items()
            if name not in keys
        }
        return Comparable(pd.DataFrame(columns, data.inputs.index))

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

    def calendar(self, config: DataConfig) -> Calendar | None:
        """The calendar of the run's order column, even a dropped one. It is None unless that held dates."""
        return self.dialect.calendar(config.order) if config.order else None

    @property
    def _training(self) -> Training:
        quantities = [column.name for column in self.columns if isinstance(column, Quantity)]
        return Training(self.dialect, quantities, self.tasks)

    def _unknown_columns(self, frame: pd.DataFrame, config: DataConfig) -> list[object]:
        known = {*map(header_key, [*self.names, *self.unused, *named_columns(config), *config.drop])}
        return [header for header in frame.columns if header_key(header) not in known]

    def _misnamed_tasks(self, frame: pd.DataFrame, config: DataConfig) -> str | None:
        return misnamed_tasks(frame, self._unknown_columns(frame, config), self.tasks, config)

    def _read_queries(self, queries: Queries, config: DataConfig) -> Queries:
        """Read the cells of one file, frame or array."""
        frame = queries.inputs if isinstance(queries.inputs, pd.DataFrame) else self._used(queries.inputs)
        dialect = self._training.dialect_of(frame, config)
        inputs = self._parsed(frame, config, dialect)
        queries = replace(queries, inputs=inputs, misnamed_tasks=self._misnamed_tasks(frame, config))
        queries = replace(queries, weights=query_weights(frame, config, dialect))
        if (order := Headers(frame).find(config.order)) is None:
            return queries
        times = dialect.times(frame[order])
        return replace(queries, times=times.values, problems=times.problems)

    def _parsed(self, inputs: pd.DataFrame, config: DataConfig, dialect: Dialect) -> pd.DataFrame:
        """A later table's used columns, with its numbers and dates read."""
        frame = self._used(inputs)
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
        dialect = frame.attrs.get("dialect") or self._training.dialect_of(frame, DataConfig())
        features = np.zeros((len(frame), *self.shape), np.float32)
        distances = {}
        for (column, span), (_, cells) in zip(self.spans(), frame.items(), strict=True):
            features[:, span] = column.features(cells, dialect)
            if isinstance(column, Quantity):
                distances[column.name] = column.distance(torch.tensor(column.values(cells, dialect)))
        return Encoded(features, distances=distances)

    def describe(self, data: Collection, encoded: Encoded, config: DataConfig) -> list[str]:
        columns = []
        for column in self.columns:
            unit, calendar = self.dialect.unit(column.name), self.dialect.calendar(column.name)
            details = [column.describe(), calendar.describe() if calendar else unit and f"in {unit}"]
            columns.append(f"  {column.name}: {', '.join(filter(None, details))}")
        return [f"Target {config.target!r}: {config.problem}.", *columns]

    def axes(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        axes = {column.name: column.axis(rows[:, span]) for column, span in self.spans()}
        return {name: values for name, values in axes.items() if values is not None}

    def variables(self) -> list[Variable]:
        return [column.variable(span) for column, span in self.spans()]

    def extrapolating(self, column: str) -> Self:
        columns = [
            each.extrapolating()
            if isinstance(each, Quantity) and header_key(each.name) == header_key(column)
            else each
            for each in self.columns
        ]
        return self.model_copy(update={"columns": columns})

    def distances(self, inputs: list[Tensor]) -> dict[str, Tensor]:
        pairs = self._cells_in_graph(inputs)
        return {
            column.name: column.distance(cells) for column, cells in pairs if isinstance(column, Quantity)
        }

    def graph_inputs(self) -> list[GraphInput]:
        inputs = []
        for column in self.columns:
            given, unit = column.graph_input(column.name), self.dialect.unit(column.name)
            if isinstance(column, Date):
                dates = Dates.around_training(column.name, self.dialect.calendars[header_key(column.name)])
                given = replace(given, reader=dates.clock)
            inputs.append(replace(given, metadata=given.metadata | {"unit": unit}) if unit else given)
        return inputs

    def in_graph(self, inputs: list[Tensor]) -> Tensor:
        features = [column.in_graph(cells) for column, cells in self._cells_in_graph(inputs)]
        return torch.cat(features or [torch.zeros_like(inputs[-1][:, None]).float()], 1)

    def _cells_in_graph(self, inputs: list[Tensor]) -> Iterator[tuple[Column, Tensor]]:
        """Each column with its input, in which codes such as -999 are missing."""
        for column, cells in zip(self.columns, inputs, strict=False):
            usual = self.ranges.get(column.name)
            yield column, cells if usual is None else without_codes(cells, *usual)
