"""Intervals, probabilities, sets and "none of these", from errors on held-out tasks (split conformal)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from pydantic import BaseModel
from scipy.optimize import minimize_scalar
from torch import Tensor

from taskwise.config.schema import ValidationConfig
from taskwise.data.pool import AnyPool, Pool
from taskwise.episodes import Examples
from taskwise.errors import TaskwiseError
from taskwise.evaluation.episodes import Scorer, stream
from taskwise.learners.base import ABSENT

SHOTS, WAYS = (0, 1, 2, 3, 5, 10, 20), (2, 5, 10, 20)
_LEVELS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Errors:
    """n held-out predictions (n, outputs) in the target's units, their truths, and their `strangeness`."""

    outputs: Tensor
    targets: Tensor
    distances: Tensor

    @classmethod
    def joined(cls, parts: Sequence["Errors"]) -> Self:
        return cls(*(torch.cat([getattr(part, name) for part in parts]) for name in cls.__annotations__))


class Scale(BaseModel, frozen=True):
    """The calibration for one size of task.

    Attributes:
        temperature: The factor on the logits.
        errors: Percentiles of the absolute error, or of 1 − the true class's probability.
        distances: Percentiles of the strangeness of queries that do belong to a class.
    """

    shots: int
    ways: int
    temperature: float = 1.0
    errors: list[float]
    distances: list[float]

    @classmethod
    def of(cls, shots: int, ways: int, held_out: Errors) -> Self:
        outputs, targets, temperature = held_out.outputs.double(), held_out.targets, 1.0
        if targets.is_floating_point():
            errors = (outputs[:, 0] - targets).abs()
        else:
            temperature = _temperature(outputs, targets)
            errors = 1 - (temperature * outputs).softmax(1).gather(1, targets[:, None])[:, 0]
        found = {"errors": _percentiles(errors), "distances": _percentiles(held_out.distances)}
        return cls(shots=shots, ways=ways, temperature=temperature, **found)

    def error_at(self, level: float) -> float:
        return float(np.interp(checked(level), _LEVELS, self.errors))

    def distance_at(self, level: float) -> float:
        return float(np.interp(checked(level), _LEVELS, self.distances))


class Calibration(BaseModel, frozen=True):
    """`rough` says that it comes from one support set's leave-one-out errors, not from held-out tasks."""

    scales: list[Scale]
    rough: bool = False

    @classmethod
    def of(cls, parts: Sequence[Mapping[tuple[int, int], Errors]], rough: bool = False) -> Self | None:
        """From one or more sets of held-out errors, each by (shots, ways)."""
        sizes = sorted({size for part in parts for size in part})
        scales = [Scale.of(*s, Errors.joined([part[s] for part in parts if s in part])) for s in sizes]
        return cls(scales=scales, rough=rough) if scales else None

    def nearest(self, shots: float, ways: int) -> Scale:
        def gap(scale: Scale) -> tuple[float, float]:
            return abs(math.log(scale.ways / ways)), abs(math.log((scale.shots + 0.1) / (shots + 0.1)))

        return min(self.scales, key=gap)


def checked(level: float) -> float:
    if not 0 < level < 1:
        raise TaskwiseError(f"The level is a probability between 0 and 1, such as 0.9, and not {level}.")
    return level


def in_set(probabilities: Tensor, error: Tensor | float) -> Tensor:
    """The classes that are likely enough. The likeliest always is, so no set is empty."""
    return (1 - probabilities <= error) | (probabilities == probabilities.amax(-1, keepdim=True))


def class_centres(support: Examples) -> Tensor:
    """(B, K, d) mean features; NaN for a class without examples."""
    shares = support.dense_targets() * support.mask[..., None]
    return shares.mT @ support.inputs.flatten(2) / shares.sum(1)[..., None]


def strangeness(centres: Tensor, queries: Tensor) -> Tensor:
    """(B, Q) distances to the nearest class centre; 0 where a task has none."""
    distances = torch.cdist(queries.flatten(2), centres.nan_to_num())
    return distances.masked_fill(centres[:, None, :, 0].isnan(), torch.inf).amin(2).nan_to_num(posinf=0)


def held_out_strangeness(support: Examples) -> Tensor:
    """(B, N): each example's strangeness had it been left out, which moves only its own class's centre."""
    centres, own = class_centres(support), support.dense_targets()
    sizes = (own * support.mask[..., None]).sum(1, keepdim=True)
    distances = torch.cdist(support.inputs.flatten(2), centres.nan_to_num()) * sizes / (sizes - own)
    return distances.masked_fill(sizes - own < 1, torch.inf).amin(2).nan_to_num(posinf=0)


def held_out_errors(
    scorer: Scorer, shape: ValidationConfig, seed: int, scale: float = 1.0
) -> dict[tuple[int, int], Errors]:
    """Errors for each size of task that the pool can fill. `scale` gives them the target's units."""
    found = {}
    for shots, ways in _sizes(scorer, shape) if shape.calibration_episodes else ():
        sized = shape.model_copy(update={"shots": shots, "ways": max(ways, 2), "fewest_shots": None})
        count, parts = math.ceil(shape.calibration_episodes * min(1, 5 / ways)), []
        for episodes in scorer.batches(stream(scorer.pool, sized, seed, "calibration"), count):
            features = scorer.features(episodes)
            outputs, asked = scorer.predict(features)
            if asked.classes is None:
                values = outputs * scale, asked.targets * scale, torch.zeros_like(asked.targets)
            else:
                outputs = torch.nn.functional.pad(outputs, (0, ways - asked.outputs), value=ABSENT)
                values = outputs, asked.targets, strangeness(class_centres(features.support), asked.inputs)
            parts.append(Errors(*(value[asked.mask].cpu() for value in values)))
        found[shots, ways] = Errors.joined(parts)
    return found


def _sizes(scorer: Scorer, shape: ValidationConfig) -> list[tuple[int, int]]:
    pool: AnyPool = scorer.pool
    outputs = scorer.meta.problem.outputs
    if not isinstance(pool, Pool):
        return [(shots, 1) for shots in SHOTS]
    sizes = [len(rows) for rows in pool.members.values()]
    shots = [n for n in SHOTS if n < max(np.median(sizes), 2)]
    if outputs is not None:
        return [(n, outputs) for n in shots]
    # A network that is fitted to each task is too slow for the whole grid, and may have a fixed head.
    grid = WAYS if scorer.meta.learner.shares_encoder else (shape.ways,)
    ways = sorted({min(n, len(sizes)) for n in grid})
    return [(n, k) for n in shots for k in ways if n and (n == 1 or n * k <= 200)]


def _temperature(logits: Tensor, targets: Tensor) -> float:
    """Minimises the cross-entropy. Platt's smoothing keeps it finite when every answer is right."""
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
