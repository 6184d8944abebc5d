"""The base of encoders whose first part is fitted to the training rows before meta-training begins."""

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
        targets: (n,) numbers, or class indices.
        tasks: (n,) each row's task, as a number from 0.
        folds: (n,) each row's fold, from 0 to `FOLDS - 1`. The scenario draws the folds so that a fold
            differs from the rest as future queries will differ from the training rows.
        clock: In a forecast, the index of the column that holds the time. Future times are all new, so
            nothing may memorise its values.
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
        rest: The layers after that part, which meta-training trains.
    """

    rest: nn.Module

    @abstractmethod
    def grow(self, rows: TrainingRows) -> np.ndarray:
        """Fit the first part to all rows, and return its out-of-fold output for each row.

        Each row's output comes from a fit without the row's fold. Meta-training on those outputs teaches the
        learner how accurate the part is on new tasks.
        """


def take_stored_sizes(module: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Resize a module's buffers to those in `state`, as a hook that runs before `load_state_dict`.

    It serves modules whose buffers' sizes depend on the data that they were fitted to.
    """
    for name, buffer in module.named_buffers(recurse=False):
        if prefix + name in state:
            setattr(module, name, buffer.new_empty(state[prefix + name].shape))
