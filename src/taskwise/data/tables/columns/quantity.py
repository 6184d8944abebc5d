"""What columns of numbers and of dates share."""

from abc import abstractmethod
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.config import DataConfig
from taskwise.data.base import GraphInput
from taskwise.data.extrapolation import distance
from taskwise.data.tables.cells import Dialect
from taskwise.data.tables.columns.base import Column
from taskwise.data.variables import Variable


class Quantity(Column, frozen=True):
    """A standardised feature, and a second that marks missing cells if training had any.

    Attributes:
        mean: The training mean.
        scale: The training standard deviation.
        low: With `high`, the range that values are clipped to: the training range, tripled.
        missing: The share of training cells that were missing.
        periods: The lengths of the seasons, each of which adds a sine and a cosine.
    """

    type: str
    mean: float
    scale: float
    low: float
    high: float
    missing: float = 0.0
    periods: list[float] = []

    @classmethod
    @abstractmethod
    def values(cls, cells: pd.Series, dialect: Dialect) -> np.ndarray:
        """The cells in float64, with NaN for missing ones."""

    @classmethod
    @abstractmethod
    def seasons(cls, values: np.ndarray) -> list[float]:
        """The periods that these training values are long and fine enough to show."""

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
            "periods": cls.seasons(known),
            "missing": 1 - len(known) / len(values),
        }
        return cls.model_validate({"name": str(cells.name)} | measures)

    @property
    def width(self) -> int:
        return 1 + (self.missing > 0) + 2 * len(self.periods)

    def features(self, cells: pd.Series, dialect: Dialect) -> np.ndarray:
        return self.in_graph(torch.tensor(self.values(cells, dialect))).numpy()

    def distance(self, cells: Tensor) -> Tensor:
        """Measure how far each value lies outside the training range, as `extrapolation.distance` does."""
        span = (self.high - self.low) / 3
        return distance(cells, self.low + span, self.high - span) if span else torch.zeros_like(cells)

    def extrapolating(self) -> Self:
        """Return the column with a hundred times the room on each side, so that a trend can go on."""
        more = 33 * (self.high - self.low)
        return self.model_copy(update={"low": self.low - more, "high": self.high + more})

    def in_graph(self, cells: Tensor) -> Tensor:
        low, high, mean, scale, share = cells.new_tensor(
            [self.low, self.high, self.mean, self.scale, self.missing]
        )
        missing = cells.isnan()
        cells = torch.where(missing, mean, cells)
        standard = (cells.maximum(low).minimum(high) - mean) / scale
        features = [standard, missing.double() - share][: 1 + (self.missing > 0)]
        for period in cells.new_tensor(self.periods):
            turns = cells / period
            angle = 2 * torch.pi * (turns - turns.floor()).float()
            features += [angle.sin() * ~missing, angle.cos() * ~missing]
        return torch.stack([feature.float() for feature in features], 1)

    def describe(self) -> str:
        return f"{self.type} ({self.missing:.0%} missing{', with seasons' * bool(self.periods)})"

    def axis(self, features: np.ndarray) -> np.ndarray:
        return features[:, 0] * self.scale + self.mean

    def variable(self, span: slice) -> Variable:
        usual = self.in_graph(torch.tensor([self.mean], dtype=torch.float64))[0].numpy()
        return Variable(self.name, span, usual, unit=self.scale, dated=self.type == "date")

    def graph_input(self, name: str) -> GraphInput:
        metadata = {"column": self.name, "about": "a number; NaN if missing"}
        return GraphInput(name, torch.zeros(3, dtype=torch.float64), metadata)
