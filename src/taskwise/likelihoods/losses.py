"""The losses that training minimises, on the learner's scale and for a batch of episodes."""

import torch
from torch import Tensor

from taskwise.episodes import Examples

ABSENT = -1e9
"""The logit of a class that a task does not have. It is finite so that 0 × ABSENT is 0."""

WORST_LOG_LOSS = 30.0
"""Scores cap the log-loss here, so that a true class that was ruled out counts as very unlikely."""


def masked(outputs: Tensor, classes: Tensor | None) -> Tensor:
    """Rule out, in (B, Q, K) outputs, the classes that each task lacks."""
    return outputs if classes is None else outputs.masked_fill(~classes[:, None], ABSENT)


def losses(outputs: Tensor, examples: Examples, smoothing: float = 0.0) -> Tensor:
    """Return (B, N) squared errors or cross-entropies. Smoothing ε puts ε / (K − 1) on each wrong class."""
    if examples.classes is None:
        return (outputs[..., 0] - examples.targets).square()
    log_p = masked(outputs, examples.classes).log_softmax(2)
    of_truth = log_p.gather(2, examples.targets[..., None])[..., 0]
    if not smoothing:
        return -of_truth
    others = log_p.where(examples.classes[:, None], 0).sum(2) - of_truth
    return -torch.lerp(of_truth, others / (examples.classes.sum(1, keepdim=True) - 1).clamp_min(1), smoothing)


def scores(outputs: Tensor, asked: Examples) -> dict[str, Tensor]:
    """Return each example's (B, N) `loss` and, for classes, its `accuracy` of 0 or 1."""
    each = losses(outputs, asked)
    if asked.classes is None:
        return {"loss": each}
    right = outputs.argmax(2) == asked.targets
    return {"loss": each.clamp_max(WORST_LOG_LOSS), "accuracy": right.to(outputs.dtype)}


def spread_score(squared_errors: Tensor, spread: Tensor) -> Tensor:
    """Score a mean and a spread σ together, as (error² / σ + σ) / 2, which is in the target's units.

    This is a proper scoring rule: whatever the distribution, its expectation is least at the true mean and
    standard deviation. A log-density would let the mean ignore every row whose spread is large, as it
    discounts a row by its variance. Here a row is discounted by σ only (compare Seitzer and others, 2022).
    """
    return (squared_errors / spread + spread) / 2
