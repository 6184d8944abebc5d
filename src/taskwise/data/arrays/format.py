"""Arrays as a kind of input."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from torch.utils.data import Dataset

from taskwise.config import DataConfig
from taskwise.data.arrays.reading import as_numbers, from_arrays, from_dataset, is_npz, read_npz
from taskwise.data.base import Encoded, Format, GraphInput, Queries
from taskwise.data.collection import Collection
from taskwise.data.query_files import from_files
from taskwise.data.tables.cells import Dialect
from taskwise.data.tables.collect import find_column
from taskwise.errors import TaskwiseError


class ArrayFormat(Format, frozen=True):
    """Arrays go to the encoder as they are, in float32."""

    wanted: ClassVar[str] = "arrays of numbers"
    also_takes: ClassVar[tuple[str, ...]] = ("table",)

    kind: str = "arrays"
    shape: tuple[int, ...]

    @classmethod
    def read(cls, given: Any, config: DataConfig, training: bool) -> Collection | None:
        if isinstance(given, Dataset):
            return from_dataset(given)
        if isinstance(given, tuple) and not hasattr(given[0], "columns"):
            return from_arrays(*given)
        if is_npz(given):
            arrays = read_npz(given)
            return from_arrays(arrays["x"], arrays["y"], arrays.get("task"), str(given))
        return None

    @classmethod
    def fit(cls, data: Collection, config: DataConfig) -> Self:
        return cls(shape=data.inputs.shape[1:])

    @classmethod
    def fingerprint(cls, inputs: np.ndarray) -> memoryview:
        return np.ascontiguousarray(inputs).data

    @property
    def spatial(self) -> bool:
        return len(self.shape) == 3

    def queries(self, given: Any, config: DataConfig) -> Queries:
        queries = from_files(given, config)
        if not isinstance(queries.inputs, pd.DataFrame):
            return Queries(as_numbers(queries.inputs), queries.tasks, queries.shown)
        no_inputs = [find_column(queries.inputs, name) for name in ("task", "y")]
        return Queries(queries.inputs.drop(columns=no_inputs, errors="ignore"), queries.tasks, queries.shown)

    def encode(self, inputs: Any) -> Encoded:
        if isinstance(inputs, pd.DataFrame):
            dialect = Dialect.of(inputs)
            inputs = np.array([dialect.numbers(cells) for _, cells in inputs.items()]).T
        rows = as_numbers(inputs)
        if rows.shape[1:] != self.shape:
            raise TaskwiseError(
                f"Each input must have shape {self.shape}, as in training, and these have {rows.shape[1:]}. "
                "Pass one row for each example."
            )
        return Encoded(rows)

    def graph_inputs(self) -> list[GraphInput]:
        return [GraphInput("x", torch.zeros(3, *self.shape), {"about": "the inputs as in training"})]
