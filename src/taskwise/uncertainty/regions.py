"""From a prediction to an interval or a set. Models, evaluation, reports and ONNX all go through here."""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from taskwise.data.targets import Targets
from taskwise.learners import Prediction
from taskwise.uncertainty.widening import Widening


@dataclass(frozen=True)
class Limits:
    """What calibration says at one level. Each tensor has an entry for each task, or for each query.

    Attributes:
        temperature: The factor on the logits.
        error: The largest error inside the region: a number's distance from its prediction over the
            spread, or 1 − a class's probability. Its last axis is of one value, or of one for each class.
        distance: The strangeness beyond which an input is "none of these".
        by_spread: False where the errors were measured without spreads, so that all count as 1.
        widening: How a forecast's errors grow with its horizon.
    """

    temperature: Tensor
    error: Tensor
    distance: Tensor
    by_spread: bool = True
    widening: Widening | None = None

    @classmethod
    def unknown(cls, tasks: int) -> Self:
        """Without calibration, probabilities are the learner's own, and intervals are NaN."""
        ones = torch.ones(tasks, dtype=torch.float64)
        return cls(temperature=ones, error=ones[:, None] * torch.nan, distance=ones * torch.nan)

    def __getitem__(self, index: Any) -> Self:
        return replace(
            self, temperature=self.temperature[index], error=self.error[index], distance=self.distance[index]
        )


@dataclass(frozen=True)
class Intervals:
    """Each query's expected value and its bounds, in the user's units."""

    expected: Tensor
    lower: Tensor
    upper: Tensor


@dataclass(frozen=True)
class Sets:
    """Each query's calibrated logits and probabilities, and which classes cannot be ruled out."""

    logits: Tensor
    probabilities: Tensor
    members: Tensor


def region(
    prediction: Prediction, limits: Limits, targets: Targets, ahead: Tensor | None = None
) -> Intervals | Sets:
    """Where the truth lies, as often as the level that the limits are for.

    Args:
        prediction: Means (..., outputs), and perhaps spreads (...).
        limits: Tensors that broadcast against (...).
        targets: What the outputs stand for.
        ahead: In a forecast, each query's horizon in steps.
    """
    if targets.classes is not None:
        logits = prediction.mean * limits.temperature[..., None].to(prediction.mean.dtype)
        probabilities = logits.softmax(-1)
        likeliest = probabilities == probabilities.amax(-1, keepdim=True)  # so that no set is empty
        return Sets(logits, probabilities, (1 - probabilities <= limits.error) | likeliest)
    mean, spread = prediction.mean[..., 0].double(), prediction.spread if limits.by_spread else None
    half = limits.error[..., 0] * (1 / targets.scale if spread is None else spread)
    if ahead is not None and limits.widening is not None:
        half = half * limits.widening.factor(ahead)
    return Intervals(targets.decode(mean), targets.decode(mean - half), targets.decode(mean + half))
