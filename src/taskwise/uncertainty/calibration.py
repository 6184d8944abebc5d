"""Split-conformal calibration, which stores the percentiles of held-out errors for each size of task.

A task's *size* is its (shots, ways). A prediction's *spread* is the standard deviation that the learner gives
it. `novelty.py` defines *strangeness*.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
import torch
from pydantic import BaseModel
from torch import Tensor

from taskwise.learners import Prediction
from taskwise.likelihoods.distribution import LEVELS, Doubt
from taskwise.likelihoods.domain import Domain
from taskwise.likelihoods.losses import ABSENT
from taskwise.scenarios.base import Size
from taskwise.uncertainty.correlation import Correlation
from taskwise.uncertainty.exposure import Exposure, exposure_factor
from taskwise.uncertainty.novelty import CONTRAST
from taskwise.uncertainty.quantiles import Outcomes, Quantiles
from taskwise.uncertainty.widening import Widening


@dataclass(frozen=True)
class Errors:
    """The predictions of n held-out examples, beside their true targets. All tensors are on the CPU.

    Attributes:
        outputs: (n, outputs) logits, or predicted numbers. Numbers are multiplied by the targets' standard
            deviation, so that folds which standardised differently can be pooled.
        targets: The true classes, or the true numbers on the same scale.
        distances: Each example's strangeness; 0 for numbers.
        spreads: Each prediction's spread on the same scale, or 1 if the learner gives none.
        ahead: In a forecast, each example's horizon in steps; otherwise 0.
        episodes: A number for each example's episode, as `tasks` has for its task; 0 if it is not known.
        times: Each example's value in the order column; 0 without one.
        weights: Each example's weight, relative to the mean weight in training.
    """

    outputs: Tensor
    targets: Tensor
    distances: Tensor
    spreads: Tensor
    ahead: Tensor
    episodes: Tensor
    tasks: Tensor
    times: Tensor
    weights: Tensor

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
        zeros = torch.zeros(targets.shape, dtype=torch.long)
        measured = outputs.cpu(), targets.cpu(), distances.cpu(), spreads.cpu(), ahead.cpu()
        return cls(*measured, episodes=zeros, tasks=zeros, times=zeros.double(), weights=zeros + 1.0)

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
        """Each predicted number's |prediction − target| / spread."""
        return (self.outputs[:, 0].double() - self.targets).abs() / self.spreads


class Scale(BaseModel, frozen=True):
    """The calibration for one size of task.

    Attributes:
        temperature: The factor by which the logits are multiplied.
        errors: Percentiles of a class's conformal score, 1 − p(true class).
        distances: Percentiles of the strangeness of queries that belong to one of the support's classes.
        class_errors: If all tasks share their classes, the percentiles of `errors` among the examples of each
            true class.
        quantiles: The distribution of a number's errors.
        correlation: How the errors of numbers go together, if that was measured.
        usual_spread: The median spread of a number that has a bound, for `Domain.capped`.
        exposure: How a number's error depends on its row's weight.
    """

    shots: int
    ways: int
    temperature: float = 1.0
    errors: list[float] = []
    distances: list[float] = []
    class_errors: list[list[float]] = []
    quantiles: Quantiles | None = None
    correlation: Correlation | None = None
    usual_spread: float | None = None
    exposure: Exposure = Exposure()

    @classmethod
    def of(cls, shots: int, ways: int, held_out: Errors, by_class: bool = False) -> Self:
        """Calibrate classes on the errors of held-out tasks of this size."""
        outputs, targets = held_out.outputs.double(), held_out.targets
        temperature = _fit_temperature(outputs, targets)
        errors = 1 - (temperature * outputs).softmax(1).gather(1, targets[:, None])[:, 0]
        return cls(
            shots=shots,
            ways=ways,
            temperature=temperature,
            errors=_percentiles(errors),
            distances=_percentiles(held_out.distances),
            class_errors=[_class_percentiles(errors[targets == k]) for k in range(ways)] if by_class else [],
        )

    @classmethod
    def of_numbers(cls, shots: int, folds: list[Errors], domain: Domain, widening: Widening | None) -> Self:
        """Calibrate numbers on each fold's errors, less what weights and a forecast's `widening` explain."""
        errors = Errors.joined(folds)
        fold = torch.cat([torch.full((len(part),), number) for number, part in enumerate(folds)])
        tasks = errors.tasks * len(folds) + fold  # each fold numbers its own from 0
        means, usual = errors.outputs[:, 0].double(), float(errors.spreads.median())
        spreads = domain.capped(means, errors.spreads.double(), usual)
        spreads = spreads * (1 if widening is None else widening.factor(errors.ahead))
        exposure = Exposure.of(((errors.targets - means).abs() / spreads).numpy(), errors.weights.numpy())
        outcomes = Outcomes(
            means=means,
            spreads=spreads * exposure_factor([exposure], torch.zeros_like(fold), errors.weights),
            truths=domain.nearest(errors.targets.double()),
            tasks=tasks,
            origins=torch.zeros_like(fold) if widening is None else fold,
        )
        quantiles, scores = Quantiles.of(outcomes, domain)
        places = {"fold": fold, "task": tasks, "episode": errors.episodes, "time": errors.times}
        table = pd.DataFrame({name: column.numpy() for name, column in places.items()}).assign(score=scores)
        correlation = Correlation.of(table, quantiles.bias(outcomes, domain))
        cap = usual if domain.is_bounded else None
        return cls(
            shots=shots,
            ways=1,
            quantiles=quantiles,
            correlation=correlation,
            usual_spread=cap,
            exposure=exposure,
        )


class Calibration(BaseModel, frozen=True):
    """The distribution of held-out errors, for each size of task that was measured.

    Attributes:
        scales: The calibration for each of those sizes.
        rough: Whether the errors are one support set's leave-one-out errors, and not those of held-out tasks.
        widening: In a forecast of numbers, how the errors grow with the horizon.
        contrast: The `contrast` with which strangeness was measured. Predictions must use the same.
    """

    scales: list[Scale]
    rough: bool = False
    widening: Widening | None = None
    contrast: float = CONTRAST

    @classmethod
    def of(
        cls,
        parts: Sequence[Mapping[Size, Errors]],
        rough: bool = False,
        by_class: bool = False,
        domain: Domain | None = None,
    ) -> Self | None:
        """Calibrate on one or more sets of held-out errors. The result is None if there are none.

        Args:
            parts: The errors for each size of task, from each fold.
            rough: Whether they are one support set's leave-one-out errors.
            by_class: Calibrate each class apart, so that prediction sets cover every class at their level.
                All tasks must share their classes.
            domain: The values that a number can take, on the scale of the errors. By default, any.
        """
        sizes = sorted({size for part in parts for size in part})
        if not sizes:
            return None
        errors = {size: Errors.joined([part[size] for part in parts if size in part]) for size in sizes}
        widening, scales = _fit_widening(list(errors.values())), []
        for size, held_out in errors.items():
            if not held_out.targets.is_floating_point():
                scales.append(Scale.of(*size, held_out, by_class))
            elif rough:
                quantiles = Quantiles.symmetric(held_out.relative.numpy())
                scales.append(Scale(shots=size[0], ways=1, quantiles=quantiles))
            else:
                folds = [part[size] for part in parts if size in part]
                scales.append(Scale.of_numbers(size[0], folds, domain or Domain(), widening))
        return cls(scales=scales, rough=rough, widening=widening)

    @property
    def correlations(self) -> list[Correlation] | None:
        """How the errors of numbers go together at each of the `scales`, if that was measured."""
        return [scale.correlation for scale in self.scales if scale.correlation] or None

    def nearest(self, shots: Tensor, ways: Tensor | int) -> Tensor:
        """Return, for tasks of these (B,) shots and ways, the index of the nearest of the `scales`.

        Nearness is by ratio, and the ways decide before the shots.
        """
        pairs = torch.stack(torch.broadcast_tensors(shots.cpu().double(), torch.as_tensor(ways).double()), 1)
        sizes, which = np.unique(pairs.numpy(), axis=0, return_inverse=True)

        def position(shots: float, ways: float) -> int:
            gaps = [
                (abs(math.log(scale.ways / ways)), abs(math.log((scale.shots + 0.1) / (shots + 0.1))))
                for scale in self.scales
            ]
            return gaps.index(min(gaps))

        return torch.tensor([position(*size) for size in sizes.tolist()], dtype=torch.long)[which.ravel()]

    def doubt(self, sizes: Tensor, ahead: Tensor | None = None, weights: Tensor | None = None) -> Doubt:
        """Return the calibration as tensors, for a `Distribution` to use.

        `sizes` are the queries' indices from `nearest`, `ahead` their horizons in a forecast, and `weights`
        their relative weights.
        """
        table = partial(torch.tensor, dtype=torch.float64)
        numbers = [scale.quantiles for scale in self.scales if scale.quantiles]
        skews = [quantiles.skew for quantiles in numbers]
        usual = [scale.usual_spread for scale in self.scales if scale.usual_spread is not None]
        widening = 1.0 if ahead is None or self.widening is None else self.widening.factor(ahead)
        if any(scale.exposure.share for scale in self.scales):
            widening = widening * exposure_factor([scale.exposure for scale in self.scales], sizes, weights)
        return Doubt(
            sizes=sizes,
            temperatures=table([scale.temperature for scale in self.scales]),
            errors=table([scale.class_errors or [scale.errors] for scale in self.scales]),
            distances=table([scale.distances for scale in self.scales]),
            scores=table([quantiles.table().tolist() for quantiles in numbers]),
            factors=table([quantiles.factor for quantiles in numbers]),
            skews=table(skews) if any(skews) else None,
            usual_spreads=table(usual) if usual else None,
            by_spread=not self.rough,
            widening=widening,
        )


def _fit_temperature(logits: Tensor, targets: Tensor) -> float:
    """Return the factor on the logits that minimises the cross-entropy.

    The labels are smoothed by 1 / (n + 2), as in Platt scaling, so the factor is finite even if every
    prediction is right. Examples whose class was absent from their support are ignored.
    """
    from scipy.optimize import minimize_scalar  # slow to import, and prediction does not need it

    possible = logits > ABSENT / 2
    kept = possible.gather(1, targets[:, None])[:, 0]
    if not kept.any():
        return 1.0
    logits, targets, possible = logits[kept], targets[kept], possible[kept]
    smoothing = 1 / (len(targets) + 2)
    smoothed = (1 - smoothing) * torch.nn.functional.one_hot(targets, logits.shape[1])
    smoothed = smoothed + smoothing * possible / possible.sum(1, keepdim=True)

    def loss(log_factor: float) -> float:
        return -float((smoothed * (math.exp(log_factor) * logits).log_softmax(1)).sum())

    return math.exp(minimize_scalar(loss, bounds=(-7, 7), options={"xatol": 0.01}).x)


def _percentiles(values: Tensor) -> list[float]:
    """Return the percentiles at the ranks (n + 1) · level, which give a conformal interval its coverage."""
    return [float(f"{value:.7g}") for value in np.quantile(values.numpy(), LEVELS, method="weibull")]


def _class_percentiles(errors: Tensor) -> list[float]:
    """Return one class's percentiles at the ranks ⌈(n + 1) · level⌉.

    A rank beyond n gives 1, the largest possible score, so a class with too few examples is in every set.
    """
    ranks = np.ceil(LEVELS * (len(errors) + 1) - 1e-9).astype(int).clip(1) - 1
    return np.append(np.sort(errors.numpy()), 1.0)[ranks].tolist()


def _fit_widening(by_size: list[Errors]) -> Widening | None:
    """Fit one widening to all sizes of task, or return None if these are no forecasts of numbers.

    Each size's errors are first divided by their mean, so that they can be pooled.
    """
    if not (by_size[0].targets.is_floating_point() and by_size[0].ahead.any()):
        return None
    relative = [errors.relative / errors.relative.mean().clamp_min(1e-12) for errors in by_size]
    return Widening.of(torch.cat(relative).numpy(), torch.cat([errors.ahead for errors in by_size]).numpy())
