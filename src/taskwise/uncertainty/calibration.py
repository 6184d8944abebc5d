"""Split-conformal calibration: percentiles of the errors on held-out tasks, for each size of task."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Self

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from taskwise.errors import TaskwiseError
from taskwise.learners import Prediction
from taskwise.likelihoods.distribution import LEVELS, Doubt
from taskwise.likelihoods.losses import ABSENT
from taskwise.scenarios.base import Size
from taskwise.uncertainty.novelty import CONTRAST
from taskwise.uncertainty.widening import Widening


@dataclass(frozen=True)
class Errors:
    """Predictions of n held-out examples, on the CPU.

    Attributes:
        outputs: (n, outputs) logits, or numbers times the targets' scale, which makes folds comparable.
        targets: The true classes, or the true numbers on the same scale.
        distances: Each example's strangeness; 0 for numbers.
        spreads: Each prediction's spread on that scale too; 1 where there is none.
        ahead: In a forecast, each example's horizon in steps; otherwise 0.
    """

    outputs: Tensor
    targets: Tensor
    distances: Tensor
    spreads: Tensor
    ahead: Tensor

    @classmethod
    def of(
        cls,
        prediction: Prediction,
        targets: Tensor,
        distances: Tensor,
        scale: float = 1.0,
        ahead: Tensor | None = None,
    ) -> Self:
        """Record a prediction of encoded targets, whose standard deviation was `scale` before encoding."""
        outputs, spreads = prediction.mean, prediction.spread
        if targets.is_floating_point():
            outputs, targets = outputs * scale, targets * scale
        spreads = torch.ones_like(distances) if spreads is None else spreads * scale
        ahead = torch.zeros_like(distances) if ahead is None else ahead
        return cls(outputs.cpu(), targets.cpu(), distances.cpu(), spreads.cpu(), ahead.cpu())

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Concatenate several sets of errors."""
        return cls(**{name: torch.cat([getattr(part, name) for part in parts]) for name in vars(parts[0])})

    def __getitem__(self, kept: Tensor) -> Self:
        return type(self)(**{name: values[kept.cpu()] for name, values in vars(self).items()})

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def relative(self) -> Tensor:
        """Each number's absolute error over its spread."""
        return (self.outputs[:, 0].double() - self.targets).abs() / self.spreads


class Scale(BaseModel, frozen=True):
    """The calibration for one size of task.

    Attributes:
        temperature: The factor on the logits.
        errors: Percentiles of the absolute error over the spread, or of 1 − the true class's probability.
        distances: Percentiles of the strangeness of queries that do belong to a class.
        class_errors: Where all tasks share their classes, the same as `errors` for each true class alone.
    """

    shots: int
    ways: int
    temperature: float = 1.0
    errors: list[float]
    distances: list[float]
    class_errors: list[list[float]] = []

    @classmethod
    def of(
        cls, shots: int, ways: int, held_out: Errors, widening: Widening | None = None, by_class: bool = False
    ) -> Self:
        """Calibrate on the errors of held-out tasks of this size, less what `widening` explains."""
        outputs, targets, temperature = held_out.outputs.double(), held_out.targets, 1.0
        if targets.is_floating_point():
            errors = held_out.relative / (1 if widening is None else widening.factor(held_out.ahead))
        else:
            temperature = _temperature(outputs, targets)
            errors = 1 - (temperature * outputs).softmax(1).gather(1, targets[:, None])[:, 0]
        return cls(
            shots=shots,
            ways=ways,
            temperature=temperature,
            errors=_percentiles(errors),
            distances=_percentiles(held_out.distances),
            class_errors=[_class_percentiles(errors[targets == k]) for k in range(ways)] if by_class else [],
        )


class Calibration(BaseModel, frozen=True):
    """How far predictions were off, by size of task.

    Attributes:
        scales: The calibration for each size that was measured.
        rough: Whether it comes from one support set's leave-one-out errors, and not from held-out tasks.
        widening: In a forecast of numbers, how the errors grow with the horizon.
        contrast: The form of `strangeness` that the distances are of.
    """

    scales: list[Scale]
    rough: bool = False
    widening: Widening | None = None
    contrast: float = CONTRAST

    @classmethod
    def of(
        cls, parts: Sequence[Mapping[Size, Errors]], rough: bool = False, by_class: bool = False
    ) -> Self | None:
        """Calibrate on one or more sets of held-out errors. The result is None if there are none.

        Args:
            parts: The errors for each size of task, from each fold.
            rough: As the attribute.
            by_class: Make sets hold each class as often as they say. All tasks must share their classes.
        """
        sizes = sorted({size for part in parts for size in part})
        if not sizes:
            return None
        errors = {size: Errors.joined([part[size] for part in parts if size in part]) for size in sizes}
        widening = _widening(list(errors.values()))
        scales = [Scale.of(*size, held_out, widening, by_class) for size, held_out in errors.items()]
        if widening is not None:
            scales = [_at_every_origin(scale, parts, widening) for scale in scales]
        return cls(scales=scales, rough=rough, widening=widening)

    def nearest(self, shots: Tensor, ways: Tensor | int) -> Tensor:
        """Find, for tasks of these (B,) shots and ways, the position of the nearest of the `scales`."""
        pairs = torch.stack(torch.broadcast_tensors(shots.cpu().double(), torch.as_tensor(ways).double()), 1)
        sizes, which = np.unique(pairs.numpy(), axis=0, return_inverse=True)

        def position(shots: float, ways: float) -> int:
            gaps = [
                (abs(math.log(scale.ways / ways)), abs(math.log((scale.shots + 0.1) / (shots + 0.1))))
                for scale in self.scales
            ]
            return gaps.index(min(gaps))

        return torch.tensor([position(*size) for size in sizes.tolist()], dtype=torch.long)[which.ravel()]

    def doubt(self, sizes: Tensor, ahead: Tensor | None = None) -> Doubt:
        """Return what was measured, for queries of these `nearest` sizes that lie so many steps `ahead`."""
        table = partial(torch.tensor, dtype=torch.float64)
        return Doubt(
            sizes=sizes,
            temperatures=table([scale.temperature for scale in self.scales]),
            errors=table([scale.class_errors or [scale.errors] for scale in self.scales]),
            distances=table([scale.distances for scale in self.scales]),
            by_spread=not self.rough,
            widening=1.0 if ahead is None or self.widening is None else self.widening.factor(ahead),
        )


def require_level(level: float) -> None:
    """Refuse a level that is no probability."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise TaskwiseError(f"The level is a probability between 0 and 1, such as 0.9, and not {level}.")


def _temperature(logits: Tensor, targets: Tensor) -> float:
    """Find the factor on the logits that minimises the cross-entropy.

    Platt's smoothing keeps it finite when every answer is right.
    """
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
    """Take each percentile at the rank (n + 1) · level, which is what makes a conformal interval cover."""
    return [float(f"{value:.7g}") for value in np.quantile(values.numpy(), LEVELS, method="weibull")]


def _class_percentiles(errors: Tensor) -> list[float]:
    """As `_percentiles`. Past the last rank the limit is 1, so a rarely seen class is in every set."""
    ranks = np.ceil(LEVELS * (len(errors) + 1) - 1e-9).astype(int).clip(1) - 1
    return np.append(np.sort(errors.numpy()), 1.0)[ranks].tolist()


def _at_every_origin(scale: Scale, parts: Sequence[Mapping[Size, Errors]], widening: Widening) -> Scale:
    """Errors at one forecast origin are correlated across tasks, so calibration uses the worst origin."""
    size = scale.shots, scale.ways
    by_origin = [Scale.of(*size, part[size], widening).errors for part in parts if size in part]
    return scale.model_copy(update={"errors": np.max(by_origin, 0).tolist()})


def _widening(by_size: list[Errors]) -> Widening | None:
    """Fit one power of the horizon for all sizes of task, whose errors are first put on one scale."""
    if not (by_size[0].targets.is_floating_point() and by_size[0].ahead.any()):
        return None
    relative = [errors.relative / errors.relative.mean().clamp_min(1e-12) for errors in by_size]
    return Widening.of(torch.cat(relative).numpy(), torch.cat([errors.ahead for errors in by_size]).numpy())
