"""The pooled encoder: a table's columns, extended by a prediction fitted to all training tasks together.

A *factor* is a column whose values, its *levels*, recur across tasks, such as a product or a weekday.
"""

from dataclasses import replace
from typing import final

import numpy as np
import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from taskwise.encoders.curves import Curves
from taskwise.encoders.forest import Forest
from taskwise.encoders.grown import Grown, TrainingRows
from taskwise.encoders.levels import Levels, recurring
from taskwise.errors import TaskwiseError
from taskwise.solvers.effects import Effects, fit_effects, group_sums

_MOST_FACTORS = 4


@final
class Pooled(Grown):
    """Maps a row x to the features [x, effects, prediction], followed by a perceptron's features of those.

    A linear mixed model is fitted with a random intercept for each task, and a crossed random effect for each
    level of each factor. `effects` is the sum of the effects of the row's levels, and prediction = effects +
    x · slopes + boosted trees(x).

    Args:
        shape: The shape of one input, which is a row.
        outputs: 1 for a number or for two classes; otherwise the number of classes.
        rounds: The most rounds of boosting. Fewer are kept if the held-out error stops falling.
        depth: The depth of each tree.
        width: The width of the perceptron's two hidden layers. At 0 there is no perceptron.
        features: How many features the perceptron adds.
        caution: Columns that hardly vary within a task are kept in x only if there are this many tasks for
            each such column. Otherwise they act through the prediction alone, because meta-training would use
            them to identify and memorise the tasks.
        trend: If false, a forecast's time column gets no slope, and becomes the first feature. The gp
            learner's `local` option then keeps it out of the learner's trends too.
        between: If true, the trees also fit the differences between tasks, and not only those within them.
        curves: If true, `effects` is a sum of `Curves`, in which neighbouring values of a column inform each
            other, and one column's slope may vary along another. They take one output.
    """

    slopes: Tensor
    passed_on: Tensor
    clock: Tensor

    def __init__(
        self,
        shape: tuple[int, ...],
        outputs: PositiveInt = 1,
        rounds: NonNegativeInt = 80,
        depth: PositiveInt = 6,
        width: NonNegativeInt = 48,
        features: PositiveInt = 8,
        caution: NonNegativeFloat = 40.0,
        trend: bool = True,
        between: bool = False,
        curves: bool = False,
    ) -> None:
        super().__init__()
        if len(shape) != 1:
            raise TaskwiseError(
                "The pooled encoder takes the rows of a table. Use --encoder conv4 for images."
            )
        if curves and outputs > 1:
            raise TaskwiseError("encoder.curves is for a number or for two classes. Leave it out.")
        self.register_buffer("slopes", torch.zeros(shape[0], outputs))
        self.register_buffer("passed_on", torch.ones(shape[0]))
        self.register_buffer("clock", torch.zeros(shape[0], 0 if trend else 1))
        self._trend, self._between = trend, between
        self.levels = Curves() if curves else Levels(outputs)
        self.forest, self._caution = Forest(outputs, rounds, depth), caution
        size = (not trend) + shape[0] + 2 * outputs
        self.rest = _WithPerceptron(size, width, features) if width else nn.Identity()

    def forward(self, inputs: Tensor) -> Tensor:
        """Return the features of (n, d) inputs."""
        effects = self.levels(inputs)
        predicted = effects + inputs @ self.slopes + self.forest(inputs)
        time_feature = [] if self._trend else [inputs @ self.clock]
        return self.rest(torch.cat([*time_feature, inputs * self.passed_on, effects, predicted], 1))

    def grow(self, rows: TrainingRows) -> np.ndarray:
        """Fit the mixed model and the trees, and return [x, effects, prediction] computed out of fold."""
        no_time = rows.inputs.copy()
        if rows.clock is not None:
            no_time[:, rows.clock], self.clock[rows.clock] = 0, 1
            if isinstance(self.rest, _WithPerceptron):
                self.rest.seen[rows.clock if self._trend else 0] = 0
        time_feature = rows.inputs @ self.clock.cpu().numpy()
        rows = rows if self._trend else replace(rows, inputs=no_time)
        model = _MixedModel(rows, no_time, _standardised(rows, self.slopes.shape[1]))
        folds = range(rows.folds.max() + 1) if rows.folds.any() else ()
        *on_other_folds, full = fits = [model.fit(rows.folds != fold) for fold in (*folds, -1)]
        self.slopes.copy_(torch.from_numpy(full.slopes))
        effects, predicted = np.zeros_like(model.targets), np.zeros_like(model.targets)
        unclocked, shrinkage = replace(rows, inputs=no_time), np.inf if self._between else full.task_shrinkage
        linear = [rows.inputs @ fit.slopes for fit in fits]
        if isinstance(self.levels, Curves):
            shared = self.levels.grow(unclocked, [model.targets - each for each in linear], shrinkage)
        else:
            self.levels.hold(list(model.levels), [values for values, _ in model.levels.values()], full.levels)
            shared = [sum(model.effects(fit), np.zeros_like(effects)) for fit in on_other_folds]
        for fold in folds:
            held = rows.folds == fold
            effects[held], predicted[held] = shared[fold][held], (shared[fold] + linear[fold])[held]
        if folds:
            residuals = [model.targets - (shared[fold] + linear[fold]) for fold in folds]
            predicted += self.forest.grow(unclocked, residuals, shrinkage)

        varies = _varies_within_tasks(rows.inputs, rows.tasks)
        is_task_level = ~varies & rows.inputs.any(0)
        passed_on = varies | (is_task_level & (rows.tasks.max() + 1 >= self._caution * is_task_level.sum()))
        self.passed_on.copy_(torch.from_numpy(passed_on))
        return np.hstack([time_feature, rows.inputs * passed_on, effects, predicted], dtype=np.float32)


class _MixedModel:
    """The mixed model of the training rows. Its factors are the recurring columns with the largest effects.

    Attributes:
        targets: The (n, outputs) standardised targets.
        levels: For each factor's column, its distinct values and each row's index among them.
    """

    def __init__(self, rows: TrainingRows, columns: np.ndarray, targets: np.ndarray) -> None:
        self._inputs, self._tasks, self.targets = rows.inputs.astype(np.float64), rows.tasks, targets
        self._weights_of = rows.weights_of
        self.levels = {
            column: np.unique_inverse(values)
            for column, values in enumerate(columns.T)
            if recurring(values, rows.tasks)
        }
        if len(self.levels) > _MOST_FACTORS:
            strengths = [(effect**2).mean() for effect in self.effects(self.fit(np.ones(len(targets), bool)))]
            strongest = np.array(list(self.levels))[np.argsort(strengths)[-_MOST_FACTORS:]]
            self.levels = {column: self.levels[column] for column in strongest.tolist()}

    def fit(self, kept: np.ndarray) -> Effects:
        """Fit the model to the rows where the (n,) mask `kept` is true."""
        factors = [codes[kept] for _, codes in self.levels.values()]
        sizes = [len(values) for values, _ in self.levels.values()]
        return fit_effects(
            self._inputs[kept], self.targets[kept], self._tasks[kept], factors, sizes, self._weights_of(kept)
        )

    def effects(self, fitted: Effects) -> list[np.ndarray]:
        """Return, for each factor, the (n, outputs) effect of every row's level."""
        return [effect[codes] for effect, (_, codes) in zip(fitted.levels, self.levels.values(), strict=True)]


@final
class _WithPerceptron(nn.Module):
    """Appends a perceptron's features to its inputs. The perceptron reads only those where `seen` is 1."""

    seen: Tensor

    def __init__(self, inputs: int, width: int, features: int) -> None:
        super().__init__()
        self.register_buffer("seen", torch.ones(inputs))
        hidden = [nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU()]
        self.layers = nn.Sequential(*hidden, nn.Linear(width, features))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.cat([inputs, self.layers(inputs * self.seen)], 1)


def _standardised(rows: TrainingRows, outputs: int) -> np.ndarray:
    """Return (n, outputs) centred numbers or one-hot classes, whose variances add up to 1."""
    targets = rows.likelihood.stabilised(rows.targets)
    if outputs > 1:
        targets = targets[:, None] == np.arange(outputs)
    centred = targets.reshape(len(targets), -1).astype(np.float64) - targets.mean(0)
    return centred / (np.sqrt(centred.var(0).sum()) or 1)


def _varies_within_tasks(inputs: np.ndarray, tasks: np.ndarray) -> np.ndarray:
    """Return, for each of d columns, whether more than 5% of its variance lies within tasks."""
    counts = np.bincount(tasks)
    means = group_sums(tasks, inputs, len(counts)) / counts[:, None]
    return (inputs - means[tasks]).var(0) > 0.05 * inputs.var(0)
