"""What a likelihood is: the one class that knows a kind of target."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from pydantic import BaseModel
from torch import Tensor

from taskwise.config import DataConfig
from taskwise.likelihoods.distribution import Distribution, Doubt
from taskwise.likelihoods.prediction import Prediction

Label = bool | int | float | str


class Likelihood(BaseModel, ABC, frozen=True):
    """Translates between the user's labels and the numbers that learners fit, and scores predictions.

    An instance holds what was measured in training, and a run stores its fields. A new kind of target is a
    subclass, and a line in `LIKELIHOODS`.

    Attributes:
        kind: Its name in `LIKELIHOODS`.
        classes: The classes, in the order of a learner's outputs, or None for numbers.
        scale: How many of the user's units make one unit of an encoded number. It is 1 for classes.
        metric: The name of the score that evaluations lead with.
        is_shared: Whether an output means the same in every task. Only then is there a prior, which is what
            a task without support predicts.
        is_comparable: Whether the targets of different tasks are on one scale.
    """

    metric: ClassVar[str]
    is_shared: ClassVar[bool] = True
    is_comparable: ClassVar[bool] = True

    kind: str

    if TYPE_CHECKING:  # a subclass has each as a field or as a constant, and pydantic allows only one

        @property
        def classes(self) -> list[Label] | None: ...

        @property
        def scale(self) -> float: ...

    @classmethod
    @abstractmethod
    def claims(cls, labels: np.ndarray, tasks: np.ndarray | None, config: DataConfig) -> bool:
        """Whether these training labels, of these tasks, are of this kind."""

    @classmethod
    @abstractmethod
    def fit(cls, labels: np.ndarray, tasks: np.ndarray | None, seen: np.ndarray, config: DataConfig) -> Self:
        """Measure the encoding, from all the `labels` and `tasks` and from the labels `seen` in training."""

    @property
    @abstractmethod
    def outputs(self) -> int | None:
        """How many numbers a learner predicts for an example, as in `Problem.outputs`."""

    @abstractmethod
    def encode(self, labels: np.ndarray) -> np.ndarray:
        """Return the labels as a learner sees them, and refuse any that are impossible."""

    @abstractmethod
    def decode(self, values: Tensor) -> Tensor:
        """Return encoded numbers in the user's units. Classes and logits stay as they are."""

    @abstractmethod
    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return the loss of each of (..., outputs) predictions against (...) targets on the same scale."""

    @abstractmethod
    def summarise(self, mean_losses: Tensor) -> Tensor:
        """Turn episodes' mean losses into scores that no single episode dominates when they are averaged."""

    @abstractmethod
    def distribution(self, prediction: Prediction, doubt: Doubt) -> Distribution:
        """Turn a learner's prediction into a calibrated distribution of the user's labels."""

    @property
    def ways(self) -> int:
        """The number of classes, or 1 for a number."""
        return len(self.classes or [None])

    def labels(self) -> np.ndarray:
        """Return the classes as an array, each of the type that it was given in."""
        assert self.classes is not None
        return np.array(self.classes, dtype=None if len(set(map(type, self.classes))) == 1 else object)

    def for_support(self, labels: np.ndarray) -> "Likelihood":
        """Return the likelihood of a support with these labels, which differs only if it brings classes."""
        return self

    def shots(self, examples: Tensor, ways: Tensor | int) -> Tensor:
        """Convert each task's number of support examples to shots, which new classes count by class."""
        return examples if self.is_shared else examples / ways

    def stabilised(self, targets: np.ndarray) -> np.ndarray:
        """Return encoded targets on a scale where their variance does not grow with their size."""
        return targets

    def fittable(self, targets: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return a support's (B, N) encoded targets and its mask, in a form that any learner can fit."""
        return targets, mask
