"""A setting that is tried over orders of magnitude, such as a learning rate."""

from typing import Literal, Self, final

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.config import DataConfig
from taskwise.data.tables.cells import Dialect
from taskwise.data.tables.columns.number import Number
from taskwise.data.tables.columns.quantity import Quantity
from taskwise.data.variables import Variable


@final
class Logarithm(Quantity, frozen=True):
    """Numbers whose feature is their logarithm. The inherited attributes describe that logarithm.

    Attributes:
        floor: What zero counts as: a tenth of the least positive training value, if training had zeros.
    """

    type: Literal["logarithm"] = "logarithm"
    floor: float = 1e-300

    @classmethod
    def claims(cls, cells: pd.Series, dialect: Dialect, config: DataConfig) -> bool:
        """Claim a trial's settings that span a factor of ten, and lie more evenly on a log scale."""
        if not config.holds_trials or not Number.claims(cells, dialect, config):
            return False
        values = np.unique(dialect.numbers(cells))
        positive = values[values > 0]
        if (values < 0).any() or len(positive) < 3 or positive[-1] < 10 * positive[0]:
            return False
        return _lopsidedness(np.log(positive)) < _lopsidedness(positive)

    @classmethod
    def values(cls, cells: pd.Series, dialect: Dialect) -> np.ndarray:
        return dialect.numbers(cells)

    @classmethod
    def seasons(cls, values: np.ndarray) -> list[float]:
        return []

    @classmethod
    def fit(cls, cells: pd.Series, dialect: Dialect, config: DataConfig) -> Self | None:
        values = cls.values(cells, dialect)
        floor = values[values > 0].min() / 10
        column = super().fit(pd.Series(np.log(values.clip(floor)), name=cells.name), Dialect("."), config)
        return column.model_copy(update={"floor": floor}) if column and (values == 0).any() else column

    def in_graph(self, cells: Tensor) -> Tensor:
        return super().in_graph(self._logarithms(cells))

    def distance(self, cells: Tensor) -> Tensor:
        return super().distance(self._logarithms(cells))

    def _logarithms(self, cells: Tensor) -> Tensor:
        return cells.where(cells.isnan(), cells.maximum(cells.new_tensor(self.floor)).log())

    def describe(self) -> str:
        return f"number on a log scale ({self.missing:.0%} missing)"

    def variable(self, span: slice) -> Variable:
        usual = super().in_graph(torch.tensor([self.mean], dtype=torch.float64))[0].numpy()
        return Variable(f"log {self.name}", span, usual, unit=self.scale)

    def axis(self, features: np.ndarray) -> np.ndarray:
        return np.exp(super().axis(features).astype(float))


def _lopsidedness(ordered: np.ndarray) -> float:
    """How far the mean lies from the middle of the range, as a share of the range."""
    return abs((ordered.mean() - ordered[0]) / np.ptp(ordered) - 0.5)
