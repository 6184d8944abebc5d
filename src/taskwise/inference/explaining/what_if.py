"""A view of a model for explanations: it predicts altered rows, and is refitted to altered supports."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from taskwise.data.rows import Rows
from taskwise.data.tables.format import TableFormat
from taskwise.data.variables import Variable
from taskwise.errors import TaskwiseError
from taskwise.inference.adapting import adapt_support
from taskwise.inference.answering import Answerer
from taskwise.inference.support import Support, features_of
from taskwise.likelihoods.distribution import Distribution
from taskwise.models.trained import Trained

_MOST_COLUMNS = 500
_SLOPE_STEP = 0.5  # in standard deviations to each side; a derivative would not do, as trees are locally flat


@dataclass(frozen=True)
class WhatIfModel:
    """A model that takes encoded rows, and names a task by its position in the support.

    The prior is the model's prediction for a task with no examples. Encoded rows are what the input format
    makes of the user's columns, and features are what the encoder makes of those.
    """

    answerer: Answerer

    @classmethod
    def of(cls, trained: Trained, support: Support) -> Self:
        """Adapt to the support, without calibrating again."""
        return cls(Answerer(trained, adapt_support(trained, support)[1]))

    @property
    def trained(self) -> Trained:
        """The trained method, with its preprocessing and calibration."""
        return self.answerer.trained

    @property
    def support(self) -> Support:
        """The labelled examples that the model was adapted to."""
        return self.answerer.support

    @property
    def prior(self) -> int:
        """The position that stands for a task with no examples."""
        return len(self.support.names)

    @cached_property
    def variables(self) -> list[Variable]:
        """The input columns, unless there are too many to explain."""
        variables = self.trained.format.variables()
        if len(variables) > _MOST_COLUMNS:
            raise TaskwiseError(
                f"Explaining takes at most {_MOST_COLUMNS} columns, and this run has {len(variables):,}. "
                "Fit it on fewer."
            )
        return variables

    def examples(self, rows: Sequence[int] | np.ndarray) -> list[str]:
        """Say what to call the support examples at these positions."""
        support, rows = self.support, np.asarray(rows, int)
        times = None if support.rows.times is None else support.rows.times[rows]
        return self.dated([support.sources[row] for row in rows], times)

    def dated(self, names: list[str], times: np.ndarray | None) -> list[str]:
        """Name each row by its time if it has one, as in `day 182 (row 6)`."""
        form, config = self.trained.format, self.trained.config.data
        if times is None or config.order is None or not isinstance(form, TableFormat):
            return names
        known, calendar = np.flatnonzero(np.isfinite(times)), form.calendar(config)
        cells = calendar.cells(times[known]).astype(str) if calendar else map("{:.10g}".format, times[known])
        when = dict(zip(known.tolist(), cells, strict=True))
        return [f"{config.order} {when[n]} ({name})" if n in when else name for n, name in enumerate(names)]

    def features(self, rows: np.ndarray) -> Tensor:
        """Run the encoder on encoded rows."""
        return features_of(self.trained, rows)

    def distribution(self, features: Tensor, tasks: np.ndarray | int) -> Distribution:
        """Predict each query under its task. One position stands for all of the queries."""
        rows = Rows(features.numpy(), np.array(np.broadcast_to(tasks, len(features))))
        return self.answerer.answer_features(rows).distribution

    def values(self, features: Tensor, tasks: np.ndarray | int) -> np.ndarray:
        """Return (n, 1) predictions in the user's units, or (n, classes) probabilities."""
        return self.distribution(features, tasks).mean.reshape(len(features), -1).numpy()

    def slopes(self, variable: Variable, rows: np.ndarray, tasks: np.ndarray) -> np.ndarray:
        """Return a numeric column's (2, n, outputs) central differences, under the tasks and the prior."""
        assert variable.unit is not None
        low, high = (self.features(variable.raised(rows, sign * _SLOPE_STEP)) for sign in (-1, 1))
        changes = [self.values(high, under) - self.values(low, under) for under in (tasks, self.prior)]
        return np.stack(changes) / (2 * _SLOPE_STEP * variable.unit)

    def refitted(self, groups: Sequence[np.ndarray], codes: Tensor | None = None) -> Self:
        """Refit with each group of support rows as a task. `codes` replaces those rows' encoded targets."""
        support, kept = self.support, np.concatenate(groups)
        tasks = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        codes = support.codes[kept] if codes is None else codes
        rows = replace(support.rows[kept], tasks=tasks, targets=codes.numpy())
        return self.of(self.trained, replace(support, rows=rows, names=[str(n) for n in range(len(groups))]))

    def truths(self, codes: Tensor) -> np.ndarray:
        """Convert encoded targets to the form of `values`: numbers in the user's units, or one-hot rows."""
        likelihood = self.trained.likelihood
        if likelihood.classes is None:
            return likelihood.decode(codes)[:, None].numpy()
        return torch.nn.functional.one_hot(codes, len(likelihood.classes)).double().numpy()


def losses_of(values: np.ndarray, truths: np.ndarray) -> np.ndarray:
    """Return each query's squared error or log-loss, from arrays in the form of `WhatIfModel.values`."""
    if values.shape[1] == 1:
        return (values - truths)[:, 0] ** 2
    return -np.log((values * truths).sum(1).clip(1e-12))


def reported_output(changes: np.ndarray) -> int:
    """Choose the output to report from (n, outputs) changes: the last of up to two, or the most changed."""
    return changes.shape[1] - 1 if changes.shape[1] <= 2 else int(np.abs(changes.mean(0)).argmax())
