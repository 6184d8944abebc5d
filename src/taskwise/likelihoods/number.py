"""Targets that are numbers."""

from typing import ClassVar, Self, final

import numpy as np
import pandas as pd
from torch import Tensor

from taskwise.config import DataConfig
from taskwise.errors import TaskwiseError, listing
from taskwise.likelihoods.base import Likelihood
from taskwise.likelihoods.distribution import USUAL_EXTENT, Doubt, NumberDistribution
from taskwise.likelihoods.domain import Domain
from taskwise.likelihoods.prediction import Prediction


class Numeric(Likelihood, frozen=True):
    """What all kinds of number share: a learner sees (y − mean) / scale, and the loss is squared error.

    Attributes:
        extremes: The least and the greatest training target, if they were recorded.
        whole: Whether quantiles and samples are whole numbers.
    """

    metric: ClassVar[str] = "rmse"
    classes: ClassVar[None] = None

    mean: float = 0.0
    scale: float = 1.0
    extremes: tuple[float, ...] = ()
    whole: bool = False

    @property
    def domain(self) -> Domain:
        """The values that the target can take."""
        return Domain(whole=self.whole)

    @property
    def extent(self) -> float:
        """The width of the training targets' range, on the learner's scale."""
        return float(np.ptp(self.extremes)) / self.scale if self.extremes else USUAL_EXTENT

    @property
    def outputs(self) -> int:
        return 1

    def encode(self, labels: np.ndarray) -> np.ndarray:
        require_numbers(labels)
        return ((labels.astype(np.float64) - self.mean) / self.scale).astype(np.float32)

    def decode(self, values: Tensor) -> Tensor:
        return (values.double() * self.scale + self.mean).clamp(self.domain.lower, self.domain.upper)

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs[..., 0] - targets).double().square()

    def summarise(self, mean_losses: Tensor) -> Tensor:
        return mean_losses.sqrt()

    def distribution(self, prediction: Prediction, doubt: Doubt) -> NumberDistribution:
        return NumberDistribution.of(prediction, doubt, self)


@final
class Number(Numeric, frozen=True):
    """Any real number. It is standardised with the training mean and standard deviation."""

    kind: str = "number"

    @classmethod
    def claims(cls, labels: np.ndarray, tasks: np.ndarray | None, config: DataConfig) -> bool:
        """A numeric target with more than two values is a number, unless `data.problem` says otherwise."""
        if config.problem is None:
            return labels.dtype.kind in "iuf" and len(pd.unique(labels)) > 2
        return config.problem == "regression"

    @classmethod
    def fit(cls, labels: np.ndarray, tasks: np.ndarray | None, seen: np.ndarray, config: DataConfig) -> Self:
        require_numbers(labels)
        seen = seen.astype(float)
        whole = config.target_kind in ("count", "whole") and are_whole(labels)
        return cls(mean=seen.mean(), scale=seen.std() or 1.0, extremes=(seen.min(), seen.max()), whole=whole)


def are_whole(values: np.ndarray) -> bool:
    """Whether all of these numbers are whole."""
    return not (values % 1).any()


def require_numbers(labels: np.ndarray) -> None:
    """Refuse labels that are neither numbers nor truth values."""
    if labels.dtype.kind not in "iufb":
        raise TaskwiseError(
            f"Regression needs a numeric target, and this one holds {listing(pd.unique(labels), 3)}. "
            "Correct it, or drop --problem regression."
        )
