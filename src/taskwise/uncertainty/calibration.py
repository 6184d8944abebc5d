"""Split-conformal calibration: percentiles of the errors on held-out tasks, for each size of task."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from taskwise.errors import TaskwiseError
from taskwise.learners import Prediction
from taskwise.learners.base import ABSENT
from taskwise.uncertainty.regions import Limits

_LEVELS = np.linspace(0, 1, 101)

Size = tuple[int, int]
"""A task's shots and ways. Regression has one way."""


@dataclass(frozen=True)
class Errors:
    """Predictions of n held-out examples, on the CPU.

    Attributes:
        outputs: (n, outputs) logits, or numbers times the targets' scale, which makes folds comparable.
        targets: The true classes, or the true numbers on the same scale.
        distances: Each example's strangeness; 0 for numbers.
        spreads: Each prediction's spread; 1 where there is none.
    """

    outputs: Tensor
    targets: Tensor
    distances: Tensor
    spreads: Tensor

    @classmethod
    def of(cls, prediction: Prediction, targets: Tensor, distances: Tensor, scale: float = 1.0) -> Self:
        """From a prediction of encoded targets, whose standard deviation was `scale` before encoding."""
        outputs, spreads = prediction.mean, prediction.spread
        if targets.is_floating_point():
            outputs, targets = outputs * scale, targets * scale
        spreads = torch.ones_like(distances) if spreads is None else spreads
        return cls(outputs.cpu(), targets.cpu(), distances.cpu(), spreads.cpu())

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The errors of all parts as one."""
        return cls(**{name: torch.cat([getattr(part, name) for part in parts]) for name in vars(parts[0])})

    def __getitem__(self, kept: Tensor) -> Self:
        return type(self)(**{name: values[kept.cpu()] for name, values in vars(self).items()})

    def __len__(self) -> int:
        return len(self.targets)


class Scale(BaseModel, frozen=True):
    """The calibration for one size of task.

    Attributes:
        temperature: The factor on the logits.
        errors: Percentiles of the absolute error over the spread, or of 1 − the true class's probability.
        distances: Percentiles of the strangeness of queries that do belong to a class.
    """

    shots: int
    ways: int
    temperature: float = 1.0
    errors: list[float]
    distances: list[float]

    @classmethod
    def of(cls, shots: int, ways: int, held_out: Errors) -> Self:
        """Calibrate on the errors of held-out tasks of this size."""
        outputs, targets, temperature = held_out.outputs.double(), held_out.targets, 1.0
        if targets.is_floating_point():
            errors = (outputs[:, 0] - targets).abs() / held_out.spreads
        else:
            temperature = _temperature(outputs, targets)
            errors = 1 - (temperature * outputs).softmax(1).gather(1, targets[:, None])[:, 0]
        return cls(
            shots=shots,
            ways=ways,
            temperature=temperature,
            errors=_percentiles(errors),
            distances=_percentiles(held_out.distances),
        )

    def at(self, level: float) -> list[float]:
        """The temperature, and the error and the strangeness that this share of queries stayed within."""
        limits = (float(np.interp(level, _LEVELS, values)) for values in (self.errors, self.distances))
        return [self.temperature, *limits]


class Calibration(BaseModel, frozen=True):
    """How far predictions were off, by size of task.

    Attributes:
        scales: The calibration for each size that was measured.
        rough: Whether it comes from one support set's leave-one-out errors, and not from held-out tasks.
    """

    scales: list[Scale]
    rough: bool = False

    @classmethod
    def of(cls, parts: Sequence[Mapping[Size, Errors]], rough: bool = False) -> Self | None:
        """Calibrate on one or more sets of held-out errors. The result is None if there are none."""
        sizes = sorted({size for part in parts for size in part})
        scales = [Scale.of(*s, Errors.joined([part[s] for part in parts if s in part])) for s in sizes]
        return cls(scales=scales, rough=rough) if scales else None

    def nearest(self, shots: float, ways: int) -> Scale:
        """The calibration of the measured size that is most like this one."""

        def gap(scale: Scale) -> tuple[float, float]:
            return abs(math.log(scale.ways / ways)), abs(math.log((scale.shots + 0.1) / (shots + 0.1)))

        return min(self.scales, key=gap)

    def limits(self, shots: Tensor, ways: Tensor | int, level: float) -> Limits:
        """The limits at this level, for tasks with these (B,) numbers of shots and ways."""
        require_level(level)
        pairs = torch.stack(torch.broadcast_tensors(shots.cpu().double(), torch.as_tensor(ways).double()), 1)
        sizes, which = np.unique(pairs.numpy(), axis=0, return_inverse=True)
        table = torch.tensor([self.nearest(*size).at(level) for size in sizes.tolist()], dtype=torch.float64)
        temperature, error, distance = table[which.ravel()].T
        return Limits(temperature, error, distance, by_spread=not self.rough)


def require_level(level: float) -> None:
    """Refuse a level that is no probability."""
    if not 0 < level < 1:
        raise TaskwiseError(f"The level is a probability between 0 and 1, such as 0.9, and not {level}.")


def _temperature(logits: Tensor, targets: Tensor) -> float:
    """Minimises the cross-entropy. Platt's smoothing keeps it finite when every answer is right."""
    from scipy.optimize import minimize_scalar  # slow to import, and predicting needs none of it

    possible = logits > ABSENT / 2
    kept = possible.gather(1, targets[:, None])[:, 0]
    if not kept.any():
        return 1.0
    logits, targets, possible = logits[kept], targets[kept], possible[kept]
    doubt = 1 / (len(targets) + 2)
    wanted = (1 - doubt) * torch.nn.functional.one_hot(targets, logits.shape[1])
    wanted = wanted + doubt * possible / possible.sum(1, keepdim=True)

    def loss(log_factor: float) -> float:
        return -float((wanted * (math.exp(log_factor) * logits).log_softmax(1)).sum())

    return math.exp(minimize_scalar(loss, bounds=(-7, 7), options={"xatol": 0.01}).x)


def _percentiles(values: Tensor) -> list[float]:
    """At rank (n + 1) · level, which is what makes a conformal interval cover."""
    return [float(f"{value:.7g}") for value in np.quantile(values.numpy(), _LEVELS, method="weibull")]
