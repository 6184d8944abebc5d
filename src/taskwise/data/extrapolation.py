"""Inputs outside the training range, about which held-out errors say nothing.

A value's *distance* is how far it lies outside its column's training range, in widths of that range: after
training on 0 to 10, the value 25 is at distance 1.5. A row's distance is that of its furthest column.
"""

from torch import Tensor

FURTHEST = 2.0
"""The distance beyond which a row gets no answer."""

_USUAL = 0.1  # new rows often lie this far outside, and calibration has met those


def distance(values: Tensor, low: float, high: float) -> Tensor:
    """Measure how far each value lies outside the range from `low` to `high`. A missing one is inside."""
    return ((values - (low + high) / 2).abs() / (high - low) - 0.5).nan_to_num(0).clamp_min(0)


def drift(distances: Tensor) -> Tensor:
    """Return how far the target may have left the prediction, in widths of the target's training range.

    A model may follow a slope, but it cannot know a curvature, whose effect grows with the square of the
    distance d. The result, 2 (d − 0.1)², covers a target that is a line or a parabola in the column.
    """
    return 2 * (distances.clamp_max(FURTHEST) - _USUAL).clamp_min(0).square()
