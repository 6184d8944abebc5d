"""A table's columns, beside what all the training tasks together say about each row."""

from dataclasses import replace
from typing import final

import numpy as np
import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from taskwise.encoders.forest import Forest
from taskwise.encoders.grown import Grown, TrainingRows
from taskwise.encoders.levels import Levels, recurring
from taskwise.errors import TaskwiseError
from taskwise.solvers.effects import Effects, fit_effects, group_sums

_MOST_FACTORS = 4


@final
class Pooled(Grown):
    """The inputs, the effects of their recurring values, a boosted prediction, and a perceptron's features.

    The effects are a mixed model's, with an intercept for each task and crossed ones for the levels. The
    prediction adds that model's linear part and boosted trees to them.

    Args:
        shape: The shape of one input, which is a row.
        outputs: 1 for a number or for two classes; otherwise the number of classes.
        rounds: The most rounds of boosting. Fewer are kept if held-out tasks stop gaining.
        depth: The levels of a tree.
        width: The width of the perceptron's two hidden layers. At 0 there is no perceptron.
        features: How many features the perceptron adds.
        caution: The columns that describe a task, and hardly vary within it, are passed on only if there
            are this many tasks for each. Otherwise they count through the prediction alone, since
            meta-training would tell the tasks apart by them and learn each by heart.
        trend: If false, a forecast's clock has no slope, and moves from its place to the front of the
            features. The gp learner's `local` then keeps it from every other trend.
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
    ) -> None:
        super().__init__()
        if len(shape) != 1:
            raise TaskwiseError(
                "The pooled encoder takes the rows of a table. Use --encoder conv4 for images."
            )
        self.register_buffer("slopes", torch.zeros(shape[0], outputs))
        self.register_buffer("passed_on", torch.ones(shape[0]))
        self.register_buffer("clock", torch.zeros(shape[0], 0 if trend else 1))
        self._trend = trend
        self.levels, self.forest, self._caution = Levels(outputs), Forest(outputs, rounds, depth), caution
        self.rest = _Bend((not trend) + shape[0] + 2 * outputs, width, features) if width else nn.Identity()

    def forward(self, inputs: Tensor) -> Tensor:
        """The features of (n, d) inputs."""
        effects = self.levels(inputs)
        predicted = effects + inputs @ self.slopes + self.forest(inputs)
        front = [] if self._trend else [inputs @ self.clock]
        return self.rest(torch.cat([*front, inputs * self.passed_on, effects, predicted], 1))

    def grow(self, rows: TrainingRows) -> np.ndarray:
        """Fit the effects and the trees, and return the inputs beside their out-of-fold predictions."""
        timeless = rows.inputs.copy()
        if rows.clock is not None:
            timeless[:, rows.clock], self.clock[rows.clock] = 0, 1
            if isinstance(self.rest, _Bend):
                self.rest.seen[rows.clock if self._trend else 0] = 0
        front = rows.inputs @ self.clock.cpu().numpy()
        rows = rows if self._trend else replace(rows, inputs=timeless)
        model = _MixedModel(rows, timeless, _standardised(rows, self.slopes.shape[1]))
        whole = model.fit(np.ones(len(timeless), bool))
        self.slopes.copy_(torch.from_numpy(whole.slopes))
        self.levels.hold(list(model.levels), [values for values, _ in model.levels.values()], whole.levels)

        effects, predicted, residuals = np.zeros_like(model.targets), np.zeros_like(model.targets), []
        for fold in range(rows.folds.max() + 1) if rows.folds.any() else ():
            held = rows.folds == fold
            without = model.fit(~held)
            crossed = sum(model.effects(without), np.zeros_like(effects))
            both = crossed + rows.inputs @ without.slopes
            effects[held], predicted[held] = crossed[held], both[held]
            residuals.append(model.targets - both)
        if residuals:
            predicted += self.forest.grow(replace(rows, inputs=timeless), residuals, whole.task_shrinkage)

        varies = _varies_within_tasks(rows.inputs, rows.tasks)
        describes = ~varies & rows.inputs.any(0)
        passed_on = varies | (describes & (rows.tasks.max() + 1 >= self._caution * describes.sum()))
        self.passed_on.copy_(torch.from_numpy(passed_on))
        return np.hstack([front, rows.inputs * passed_on, effects, predicted], dtype=np.float32)


class _MixedModel:
    """A mixed model of the training rows, whose factors are the few recurring columns that explain most.

    Attributes:
        targets: (n, outputs) standardised.
        levels: For each factor's column, its distinct values and each row's place among them.
    """

    def __init__(self, rows: TrainingRows, candidates: np.ndarray, targets: np.ndarray) -> None:
        self._inputs, self._tasks, self.targets = rows.inputs.astype(np.float64), rows.tasks, targets
        self._weights_of = rows.weights_of
        self.levels = {
            column: np.unique_inverse(values)
            for column, values in enumerate(candidates.T)
            if recurring(values, rows.tasks)
        }
        if len(self.levels) > _MOST_FACTORS:
            strengths = [(effect**2).mean() for effect in self.effects(self.fit(np.ones(len(targets), bool)))]
            strongest = np.array(list(self.levels))[np.argsort(strengths)[-_MOST_FACTORS:]]
            self.levels = {column: self.levels[column] for column in strongest.tolist()}

    def fit(self, kept: np.ndarray) -> Effects:
        """Fit to the rows that this (n,) mask keeps."""
        factors = [codes[kept] for _, codes in self.levels.values()]
        sizes = [len(values) for values, _ in self.levels.values()]
        return fit_effects(
            self._inputs[kept], self.targets[kept], self._tasks[kept], factors, sizes, self._weights_of(kept)
        )

    def effects(self, fitted: Effects) -> list[np.ndarray]:
        """For each factor, the (n, outputs) effect of every row's level."""
        return [effect[codes] for effect, (_, codes) in zip(fitted.levels, self.levels.values(), strict=True)]


@final
class _Bend(nn.Module):
    """Its inputs, beside a perceptron's features of those that are marked as `seen`."""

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
    """(d,) whether a twentieth or more of each column's variance lies within tasks."""
    counts = np.bincount(tasks)
    means = group_sums(tasks, inputs, len(counts)) / counts[:, None]
    return (inputs - means[tasks]).var(0) > 0.05 * inputs.var(0)
