"""A table's columns, beside what all the training tasks together say about each row."""

from typing import final

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveInt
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
        cautious: Keep from the perceptron the columns that hardly vary within a task. With few tasks it
            could tell the tasks apart by them, and learn each by heart.
    """

    slopes: Tensor

    def __init__(
        self,
        shape: tuple[int, ...],
        outputs: PositiveInt = 1,
        rounds: NonNegativeInt = 60,
        depth: PositiveInt = 6,
        width: NonNegativeInt = 48,
        features: PositiveInt = 8,
        cautious: bool = False,
    ) -> None:
        super().__init__()
        if len(shape) != 1:
            raise TaskwiseError(
                "The pooled encoder takes the rows of a table. Use --encoder conv4 for images."
            )
        self.register_buffer("slopes", torch.zeros(shape[0], outputs))
        self.levels, self.forest, self._cautious = Levels(outputs), Forest(outputs, rounds, depth), cautious
        self.rest = _Bend(shape[0] + 2 * outputs, width, features) if width else nn.Identity()

    def forward(self, inputs: Tensor) -> Tensor:
        """(n, d + 2 · outputs + features) for (n, d) inputs."""
        effects = self.levels(inputs)
        return self.rest(
            torch.cat([inputs, effects, effects + inputs @ self.slopes + self.forest(inputs)], 1)
        )

    def grow(self, rows: TrainingRows) -> np.ndarray:
        """Fit the effects and the trees, and return the inputs beside their out-of-fold predictions."""
        inputs, targets = rows.inputs.astype(np.float64), _standard(rows.targets, self.slopes.shape[1])

        def mixed_model(kept: np.ndarray, columns: list[int]) -> Effects:
            factors, sizes = [levels[c][1][kept] for c in columns], [len(levels[c][0]) for c in columns]
            return fit_effects(inputs[kept], targets[kept], rows.tasks[kept], factors, sizes)

        levels = {c: np.unique_inverse(v) for c, v in enumerate(rows.inputs.T) if recurring(v, rows.tasks)}
        every, columns = np.ones(len(inputs), bool), list(levels)
        if len(columns) > _MOST_FACTORS:
            fitted = zip(columns, mixed_model(every, columns).levels, strict=True)
            strengths = {column: (effect[levels[column][1]] ** 2).mean() for column, effect in fitted}
            columns = sorted(columns, key=strengths.__getitem__)[-_MOST_FACTORS:]
        whole = mixed_model(every, columns)
        self.slopes.copy_(torch.from_numpy(whole.slopes))
        self.levels.hold(columns, [levels[column][0] for column in columns], whole.levels)
        effects, predicted, residuals = np.zeros_like(targets), np.zeros_like(targets), []
        for fold in range(rows.folds.max() + 1) if rows.folds.any() else ():
            held, model = rows.folds == fold, mixed_model(rows.folds != fold, columns)
            looked_up = (effect[levels[c][1]] for c, effect in zip(columns, model.levels, strict=True))
            crossed = sum(looked_up, np.zeros_like(targets))
            both = crossed + inputs @ model.slopes
            effects[held], predicted[held] = crossed[held], both[held]
            residuals.append(targets - both)
        if residuals:
            predicted += self.forest.grow(rows, residuals, whole.task_shrinkage)
        grown = np.hstack([inputs, effects, predicted])
        if self._cautious and isinstance(self.rest, _Bend):
            self.rest.seen[: inputs.shape[1]] = torch.from_numpy(_varies_within_tasks(inputs, rows.tasks))
        return grown.astype(np.float32)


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


def _standard(targets: np.ndarray, outputs: int) -> np.ndarray:
    """(n, outputs) centred numbers or one-hot classes, whose variances add up to 1."""
    if outputs > 1:
        targets = targets[:, None] == np.arange(outputs)
    elif targets.min() >= 0:  # only a skewed amount is left uncentred, and its largest values would rule
        targets = np.sqrt(targets)
    centred = targets.reshape(len(targets), -1).astype(np.float64) - targets.mean(0)
    return centred / (np.sqrt(centred.var(0).sum()) or 1)


def _varies_within_tasks(inputs: np.ndarray, tasks: np.ndarray) -> np.ndarray:
    """(d,) whether a twentieth or more of each column's variance lies within tasks."""
    counts = np.bincount(tasks)
    means = group_sums(tasks, inputs, len(counts)) / counts[:, None]
    return (inputs - means[tasks]).var(0) >= 0.05 * inputs.var(0)
