"""Targets between two known bounds, such as rates and percentages."""

from typing import Self, final

import numpy as np
import pandas as pd

from taskwise.config import DataConfig
from taskwise.errors import TaskwiseError, listing
from taskwise.likelihoods.domain import Domain
from taskwise.likelihoods.number import Number, Numeric, are_whole, require_numbers

_CROWD = 12  # values just under a bound, with none above it, that chance would hardly leave there


@final
class Share(Numeric, frozen=True):
    """A number between two bounds, which no mean or quantile passes. It is standardised as any number is.

    Attributes:
        bounds: The least and the greatest possible value.
    """

    kind: str = "share"
    bounds: tuple[float, float] = (0.0, 1.0)

    @classmethod
    def claims(cls, labels: np.ndarray, tasks: np.ndarray | None, config: DataConfig) -> bool:
        is_named = config.target_kind == "share" or config.bounds is not None
        return is_named and Number.claims(labels, tasks, config)

    @classmethod
    def fit(cls, labels: np.ndarray, tasks: np.ndarray | None, seen: np.ndarray, config: DataConfig) -> Self:
        number, bounds = Number.fit(labels, tasks, seen, config), config.bounds or usual_bounds(labels)
        if not bounds[0] < bounds[1]:
            raise TaskwiseError(f"data.bounds is {list(bounds)}. Give the lower bound and then the upper.")
        whole = are_whole(labels) and are_whole(np.array(bounds)) and bounds[1] - bounds[0] > 1
        return cls(mean=number.mean, scale=number.scale, extremes=number.extremes, whole=whole, bounds=bounds)

    @property
    def domain(self) -> Domain:
        return Domain(*self.bounds, self.whole)

    def encode(self, labels: np.ndarray) -> np.ndarray:
        require_numbers(labels)
        lower, upper = self.bounds
        if (outside := (labels < lower) | (labels > upper)).any():
            raise TaskwiseError(
                f"The target is modelled as a share from {lower:g} to {upper:g}, and it holds "
                f"{listing(pd.unique(labels[outside]))}. Correct those rows, or empty their cells. If they "
                "are right, the run must be fitted with wider data.bounds, or without them and with "
                "data.target_kind=number."
            )
        return super().encode(labels)


def usual_bounds(values: np.ndarray) -> tuple[float, float]:
    """Return the bounds of a fraction or, if most of these shares are above 1, of a percentage."""
    return 0.0, 100.0 if (values > 1).mean() > 0.05 else 1.0


def look_like_shares(values: np.ndarray) -> bool:
    """Whether the values lie within their `usual_bounds`, and crowd within half a deviation of the upper one.

    Values that merely happen to stay under 1 or 100 thin out before they get there.
    """
    lower, upper = usual_bounds(values)
    is_inside = lower <= values.min() and values.max() <= upper
    return bool(is_inside and (values > upper - values.std() / 2).sum() >= _CROWD)
