"""Targets that are classes."""

from typing import ClassVar, Self, final

import numpy as np
import pandas as pd
from torch import Tensor

from taskwise.config import DataConfig
from taskwise.errors import TaskwiseError, listing
from taskwise.likelihoods.base import Label, Likelihood
from taskwise.likelihoods.distribution import ClassDistribution, Doubt
from taskwise.likelihoods.losses import WORST_LOG_LOSS
from taskwise.likelihoods.prediction import Prediction

MOST_SHARED_CLASSES = 200


class Categorical(Likelihood, frozen=True):
    """What all kinds of class share: a learner sees a label's position, and the loss is cross-entropy."""

    metric: ClassVar[str] = "accuracy"
    scale: ClassVar[float] = 1.0

    classes: list[Label] = []

    @classmethod
    def of(cls, labels: np.ndarray) -> Self:
        """Return the likelihood whose classes are the distinct labels, in sorted order."""
        distinct = [label.item() if isinstance(label, np.generic) else label for label in pd.unique(labels)]
        return cls.model_validate(
            {"classes": sorted(distinct, key=lambda label: (isinstance(label, str), label))}
        )

    def encode(self, labels: np.ndarray) -> np.ndarray:
        exact = {label: position for position, label in enumerate(self.classes)}
        loose = {_spelling(label): position for label, position in exact.items()}
        codes, distinct = pd.factorize(labels)
        positions = np.array([exact.get(label, loose.get(_spelling(label), -1)) for label in distinct], int)
        if (positions < 0).any():
            raise TaskwiseError(
                f"The labels {listing(distinct[positions < 0])} are not among the classes that this run was "
                f"fitted on ({listing(self.classes, 10)}). Correct them, or fit again with them."
            )
        return positions[codes]

    def decode(self, values: Tensor) -> Tensor:
        return values

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (-outputs.log_softmax(-1).gather(-1, targets[..., None])[..., 0]).clamp_max(WORST_LOG_LOSS)

    def summarise(self, mean_losses: Tensor) -> Tensor:
        return mean_losses

    def distribution(self, prediction: Prediction, doubt: Doubt) -> ClassDistribution:
        return ClassDistribution.of(prediction, doubt)


@final
class SharedClasses(Categorical, frozen=True):
    """Classes that all tasks have in common, as in a table of patients who recover or do not."""

    kind: str = "shared classes"

    @classmethod
    def claims(cls, labels: np.ndarray, tasks: np.ndarray | None, config: DataConfig) -> bool:
        if not 2 <= (count := len(pd.unique(labels))) <= MOST_SHARED_CLASSES:
            raise TaskwiseError(
                f"The target has {count} distinct values ({listing(pd.unique(labels), 3)}), and "
                f"classification takes 2 to {MOST_SHARED_CLASSES}. Check --target."
            )
        return True

    @classmethod
    def fit(cls, labels: np.ndarray, tasks: np.ndarray | None, seen: np.ndarray, config: DataConfig) -> Self:
        """The classes come from all labels, so that every fold has the same outputs."""
        return cls.of(labels)

    @property
    def outputs(self) -> int:
        return len(self.classes)


@final
class NewClasses(Categorical, frozen=True):
    """Classes that each task brings itself, as in few-shot classification. Only a model knows any."""

    is_shared: ClassVar[bool] = False

    kind: str = "new classes"

    @classmethod
    def claims(cls, labels: np.ndarray, tasks: np.ndarray | None, config: DataConfig) -> bool:
        return tasks is None

    @classmethod
    def fit(cls, labels: np.ndarray, tasks: np.ndarray | None, seen: np.ndarray, config: DataConfig) -> Self:
        if config.problem == "regression" or (labels.dtype.kind == "f" and (labels % 1).any()):
            raise TaskwiseError(
                "Regression needs to know each example's task. Add an array `task` beside x and y."
            )
        return cls()

    @property
    def outputs(self) -> None:
        return None

    def for_support(self, labels: np.ndarray) -> "NewClasses":
        return self.of(labels)


def _spelling(label: object) -> str:
    return str(label).strip().casefold()
