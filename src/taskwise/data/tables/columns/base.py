"""The base class of the kinds of column."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel
from torch import Tensor

from taskwise.config import DataConfig
from taskwise.data.base import GraphInput
from taskwise.data.tables.cells import Dialect, header_key
from taskwise.data.variables import Variable


class Column(BaseModel, ABC, frozen=True):
    """What training learned of one column. Its features have mean 0, so a missing cell is the average.

    Attributes:
        name: The column's header.
    """

    name: str

    @classmethod
    @abstractmethod
    def claims(cls, cells: pd.Series, dialect: Dialect, config: DataConfig) -> bool:
        """Whether these training cells are of this kind."""

    @classmethod
    @abstractmethod
    def fit(cls, cells: pd.Series, dialect: Dialect, config: DataConfig) -> Self | None:
        """Measure the training cells. Return None if the column is useless, as a constant one is."""

    @property
    @abstractmethod
    def width(self) -> int:
        """How many features the column becomes."""

    @abstractmethod
    def features(self, cells: pd.Series, dialect: Dialect) -> np.ndarray:
        """The (rows, width) features of these cells."""

    @abstractmethod
    def describe(self) -> str:
        """The column's kind and what it holds, in a few words."""

    @abstractmethod
    def axis(self, features: np.ndarray) -> np.ndarray | None:
        """The values behind (rows, width) features, or None if they cannot lie along an axis."""

    def variable(self, span: slice) -> Variable:
        """The column as an explanation sees it, given where its features lie among a row's."""
        return Variable(self.name, span, usual=np.zeros(self.width))

    @abstractmethod
    def graph_input(self, name: str) -> GraphInput:
        """The input of that name which stands for this column in an exported graph."""

    @abstractmethod
    def in_graph(self, cells: Tensor) -> Tensor:
        """Compute `features` from that graph input, in operations that can be exported."""

    def tensors(self) -> dict[str, Tensor]:
        """What a run stores of this column beside its fields."""
        return {}

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        """Load the stored result of `tensors`, from a mapping that holds every column's."""


def is_declared_categorical(cells: pd.Series, config: DataConfig) -> bool:
    """Whether this is a `pd.Categorical`, one of the task's columns, or listed in `data.categorical`."""
    declared = map(header_key, [*config.categorical, *config.task_columns])
    return isinstance(cells.dtype, pd.CategoricalDtype) or header_key(cells.name) in declared
