"""A model that can be asked about encoded rows, and refitted to parts of its support."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from taskwise.data.rows import Rows
from taskwise.data.variables import Variable
from taskwise.errors import TaskwiseError
from taskwise.inference.adapting import adapt_support
from taskwise.inference.answering import Answerer
from taskwise.inference.support import Support, features_of
from taskwise.likelihoods.distribution import Distribution
from taskwise.models.trained import Trained

MOST_VARIABLES = 500
_STEP = 0.5  # slopes are measured this many deviations to each side, as trees are flat at any one point


@dataclass(frozen=True)
class WhatIfModel:
    """What-if questions to this model."""

    answerer: Answerer

    @classmethod
    def of(cls, trained: Trained, support: Support) -> Self:
        """Adapt to the support, and keep the calibration as it is."""
        return cls(Answerer(trained, adapt_support(trained, support)[1]))

    @property
    def trained(self) -> Trained:
        """The model's metalearner."""
        return self.answerer.trained

    @property
    def support(self) -> Support:
        """The model's examples."""
        return self.answerer.support

    @property
    def prior(self) -> int:
        """The position of the task that has no examples."""
        return len(self.support.names)

    @cached_property
    def variables(self) -> list[Variable]:
        """The columns."""
        variables = self.trained.format.variables()
        if len(variables) > MOST_VARIABLES:
            raise TaskwiseError(
                f"Explaining takes at most {MOST_VARIABLES} columns, and this run has {len(variables):,}. "
                "Fit it on fewer."
            )
        return variables

    def features(self, rows: np.ndarray) -> Tensor:
        """What the encoder makes of encoded rows."""
        return features_of(self.trained, rows)

    def distribution(self, features: Tensor, tasks: np.ndarray | int) -> Distribution:
        """Answer these queries under the task at each position, or under one for all."""
        rows = Rows(features.numpy(), np.array(np.broadcast_to(tasks, len(features))))
        return self.answerer.answer_features(rows).distribution

    def values(self, features: Tensor, tasks: np.ndarray | int) -> np.ndarray:
        """Return (n, 1) predictions in the user's units, or (n, classes) probabilities."""
        return self.distribution(features, tasks).mean.reshape(len(features), -1).numpy()

    def slopes(self, variable: Variable, rows: np.ndarray, tasks: np.ndarray) -> np.ndarray:
        """(2, n, outputs): the change for each unit of a quantity, under the tasks and under the prior."""
        assert variable.unit is not None
        low, high = (self.features(variable.raised(rows, step)) for step in (-_STEP, _STEP))
        changes = [self.values(high, which) - self.values(low, which) for which in (tasks, self.prior)]
        return np.stack(changes) / (2 * _STEP * variable.unit)

    def refitted(self, groups: Sequence[np.ndarray], codes: Tensor | None = None) -> Self:
        """The model in which each group of support examples is a task, perhaps with other encoded targets."""
        support, kept = self.support, np.concatenate(groups)
        tasks = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        rows = replace(
            support.rows[kept], tasks=tasks, targets=(support.codes[kept] if codes is None else codes).numpy()
        )
        return self.of(self.trained, replace(support, rows=rows, names=[str(n) for n in range(len(groups))]))

    def truths(self, codes: Tensor) -> np.ndarray:
        """Encoded targets in the form of `values`."""
        targets = self.trained.likelihood
        if targets.classes is None:
            return targets.decode(codes)[:, None].numpy()
        return torch.nn.functional.one_hot(codes, len(targets.classes)).double().numpy()


def losses_of(values: np.ndarray, truths: np.ndarray) -> np.ndarray:
    """Each query's squared error or log-loss, from arrays in the form of `WhatIfModel.values`."""
    if values.shape[1] == 1:
        return (values - truths)[:, 0] ** 2
    return -np.log((values * truths).sum(1).clip(1e-12))


def telling_output(changes: np.ndarray) -> int:
    """Which output to speak of, given (n, outputs) changes: the later of two classes, or the most moved."""
    return changes.shape[1] - 1 if changes.shape[1] <= 2 else int(np.abs(changes.mean(0)).argmax())
