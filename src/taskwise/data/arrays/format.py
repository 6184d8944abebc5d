"""The input format for arrays of numbers."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch

from taskwise.config import DataConfig
from taskwise.data.arrays.datasets import without_labels
from taskwise.data.arrays.reading import as_numbers, from_arrays, is_npz, padded, read_npz
from taskwise.data.base import Encoded, Format, GraphInput, Queries
from taskwise.data.collection import Collection
from taskwise.data.comparable import Comparable
from taskwise.data.extrapolation import distance
from taskwise.data.query_files import from_files
from taskwise.data.tables.cells import Dialect
from taskwise.data.tables.collect import find_column
from taskwise.data.variables import Variable
from taskwise.data.wild import tamed_array
from taskwise.errors import TaskwiseError

_LARGEST_ID = 2**24  # episodes carry ids in float32, which holds every whole number up to this


class ArrayFormat(Format, frozen=True):
    """Arrays go to the encoder as they are, in float32. Token ids reach it as integers.

    Attributes:
        shape: The shape of one input. For sequences of uneven length, that of the longest in training.
        integers: Whether the inputs are ids, which must then be whole numbers.
        pad: What shorter sequences are filled with, if they are allowed.
        ranges: For tasks whose inputs are a few numbers, the least and greatest training value of each.
    """

    wanted: ClassVar[str] = "arrays of numbers"
    also_takes: ClassVar[tuple[str, ...]] = ("table",)
    ignores: ClassVar[tuple[str, ...]] = ("task", "target", "drop", "order", "categorical", "image_size")

    kind: str = "arrays"
    shape: tuple[int, ...]
    integers: bool = False
    pad: float | None = None
    ranges: list[tuple[float, float]] = []

    @classmethod
    def read(cls, given: Any, config: DataConfig, training: bool) -> Collection | None:
        if isinstance(given, tuple) and not hasattr(given[0], "columns"):
            inputs, labels, *tasks = given
            return from_arrays(inputs, labels, tasks[0] if tasks else None, pad=config.pad)
        if is_npz(given):
            arrays = read_npz(given)
            return from_arrays(arrays["x"], arrays["y"], arrays.get("task"), str(given))
        return None

    @classmethod
    def tamed(cls, data: Collection, config: DataConfig) -> np.ndarray:
        return data.inputs if config.keep_wild or data.tasks is None else tamed_array(data)

    @classmethod
    def fit(cls, data: Collection, config: DataConfig) -> Self:
        form = cls(shape=data.inputs.shape[1:], integers=config.integers, pad=config.pad)
        if data.tasks is None or not form.variables():
            return form
        ends = zip(data.inputs.min(0).tolist(), data.inputs.max(0).tolist(), strict=True)
        return form.model_copy(update={"ranges": list(ends)})

    @classmethod
    def fingerprint(cls, inputs: np.ndarray) -> memoryview:
        return np.ascontiguousarray(inputs, np.float32).data

    @classmethod
    def comparable(cls, data: Collection, config: DataConfig) -> Comparable:
        return Comparable.of_numbers(data.inputs)

    @property
    def spatial(self) -> bool:
        return len(self.shape) == 3

    def queries(self, given: Any, config: DataConfig) -> Queries:
        queries = from_files(without_labels(given), config)
        if not isinstance(queries.inputs, pd.DataFrame):
            return Queries(as_numbers(queries.inputs, self.pad), queries.tasks, queries.shown)
        no_inputs = [find_column(queries.inputs, name) for name in ("task", "y")]
        return Queries(queries.inputs.drop(columns=no_inputs, errors="ignore"), queries.tasks, queries.shown)

    def encode(self, inputs: Any) -> Encoded:
        if isinstance(inputs, pd.DataFrame):
            dialect = Dialect.of(inputs)
            inputs = np.array([dialect.numbers(cells) for _, cells in inputs.items()]).T
        rows = as_numbers(inputs, self.pad)
        if self.pad is not None and rows.shape[2:] == self.shape[1:]:
            if rows.shape[1] > self.shape[0]:
                raise TaskwiseError(
                    f"A sequence has {rows.shape[1]} steps, and the longest in training had {self.shape[0]}. "
                    "Shorten it, or fit with one that is padded to the length that you need."
                )
            rows = padded(rows, self.shape[0], self.pad)
        if rows.shape[1:] != self.shape:
            raise TaskwiseError(
                f"Each input must have shape {self.shape}, as in training, and these have {rows.shape[1:]}. "
                "Pass one row for each example."
            )
        if self.integers and ((rows % 1).any() or np.abs(rows).max(initial=0) > _LARGEST_ID):
            raise TaskwiseError(
                f"This encoder takes ids, which are whole numbers up to {_LARGEST_ID:,}, and these are not. "
                "Number your tokens from 0."
            )
        rows = rows.astype(np.float32, copy=False)
        return Encoded(rows, distances=self.distances([torch.tensor(rows)]) if self.ranges else {})

    def distances(self, inputs: list[torch.Tensor]) -> dict[str, torch.Tensor]:
        varying = [(n, low, high) for n, (low, high) in enumerate(self.ranges) if low < high]
        return {f"x[{n}]": distance(inputs[0][:, n].double(), low, high) for n, low, high in varying}

    def variables(self) -> list[Variable]:
        """Explanations treat the entries of a vector of up to 100 numbers as columns."""
        if len(self.shape) > 1 or self.shape[0] > 100 or self.integers:
            return []
        names = self.axes(np.zeros((1, *self.shape)))
        return [Variable(name, slice(n, n + 1), np.zeros(1), unit=1.0) for n, name in enumerate(names)]

    def graph_inputs(self) -> list[GraphInput]:
        example = torch.ones(3, *self.shape, dtype=torch.long if self.integers else torch.float32)
        return [GraphInput("x", example, {"about": "the inputs as in training"})]
