"""Encoders with a part that is fitted to the training rows at once, before any gradient step."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor, nn

from taskwise.likelihoods import Likelihood, Number

FOLDS = 3


@dataclass(frozen=True)
class TrainingRows:
    """All the rows of the training tasks.

    Attributes:
        inputs: (n, d) standardised columns.
        targets: (n,) numbers, or class positions.
        tasks: (n,) each row's task, as a number from 0.
        folds: (n,) from 0 to `FOLDS - 1`. Each fold is as new to the others as queries will be to all.
        clock: In a forecast, the column that holds the time itself. Nothing may learn its values by heart.
        likelihood: What kind of value the targets are.
        weights: (n,) how much each row counts, if they differ.
    """

    inputs: np.ndarray
    targets: np.ndarray
    tasks: np.ndarray
    folds: np.ndarray
    clock: int | None = None
    likelihood: Likelihood = field(default_factory=Number)
    weights: np.ndarray | None = None

    def weights_of(self, kept: np.ndarray) -> np.ndarray | None:
        """Return the weights of some of the rows, if there are any."""
        return None if self.weights is None else self.weights[kept]


class Grown(nn.Module, ABC):
    """An encoder whose first part is "grown": fitted by its own algorithm, such as boosting, and then fixed.

    Attributes:
        rest: The layers after that part, which meta-training moves.
    """

    rest: nn.Module

    @abstractmethod
    def grow(self, rows: TrainingRows) -> np.ndarray:
        """Fit the first part, and return its output for each row by a fit that did not see the row's fold.

        Meta-training on those teaches the learner how far the part can be trusted on new tasks.
        """


def take_stored_sizes(module: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """A hook before `load_state_dict`, for a module whose buffers are as large as its data called for."""
    for name, buffer in module.named_buffers(recurse=False):
        if prefix + name in state:
            setattr(module, name, buffer.new_empty(state[prefix + name].shape))
