"""What columns of numbers and of dates share."""

from abc import abstractmethod
from typing import ClassVar, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.config import DataConfig
from taskwise.data.base import GraphInput
from taskwise.data.tables.cells import Dialect
from taskwise.data.tables.columns.base import Column


class Quantity(Column, frozen=True):
    """A standardised feature, and a second that marks missing cells if training had any.

    Attributes:
        mean: The training mean.
        scale: The training standard deviation.
        low: With `high`, the range that values are clipped to: the training range, tripled.
        missing: The share of training cells that were missing.
    """

    unit: ClassVar[str]

    type: str
    mean: float
    scale: float
    low: float
    high: float
    missing: float = 0.0

    @classmethod
    @abstractmethod
    def values(cls, cells: pd.Series, dialect: Dialect) -> np.ndarray:
        """The cells in float64, with NaN for missing ones."""

    @classmethod
    def fit(cls, cells: pd.Series, dialect: Dialect, config: DataConfig) -> Self | None:
        values = cls.values(cells, dialect)
        known = values[~np.isnan(values)]
        if not len(known) or (np.ptp(known) == 0 and len(known) == len(values)):
            return None
        span = np.ptp(known)
        measures = {
            "mean": known.mean(),
            "scale": known.std() if span else 1.0,
            "low": known.min() - span,
            "high": known.max() + span,
            "missing": 1 - len(known) / len(values),
        }
        return cls.model_validate({"name": str(cells.name)} | measures)

    @property
    def width(self) -> int:
        return 1 + (self.missing > 0)

    def features(self, cells: pd.Series, dialect: Dialect) -> np.ndarray:
        return self.in_graph(torch.tensor(self.values(cells, dialect))).numpy()

    def in_graph(self, cells: Tensor) -> Tensor:
        low, high, mean, scale, share = cells.new_tensor(
            [self.low, self.high, self.mean, self.scale, self.missing]
        )
        missing = cells.isnan()
        standard = (torch.where(missing, mean, cells.maximum(low).minimum(high)) - mean) / scale
        return torch.stack([standard, missing.double() - share], 1)[:, : self.width].float()

    def describe(self) -> str:
        return f"{self.type} ({self.missing:.0%} missing)"

    def axis(self, features: np.ndarray) -> np.ndarray:
        return features[:, 0] * self.scale + self.mean

    def graph_input(self, name: str) -> GraphInput:
        metadata = {"column": self.name, "about": f"{self.unit}; NaN if missing"}
        return GraphInput(name, torch.zeros(3, dtype=torch.float64), metadata)
