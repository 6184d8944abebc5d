"""Leaving out copies, so that no example is ever scored against itself.

A *repeat* is an example that equals an earlier one. It is a *real repeat* if it is a separate observation,
as happens when inputs and targets take few values, and otherwise a *copy*. A *unit* is a task or, in data
without tasks, a class.
"""

from taskwise.data.copies.cleaning import has_real_repeats, originals, without_copies, without_near_copies
from taskwise.data.copies.sketch import Sketch
from taskwise.data.copies.support import times_given
from taskwise.data.copies.trained import without_trained

__all__ = [
    "Sketch",
    "has_real_repeats",
    "originals",
    "times_given",
    "without_copies",
    "without_near_copies",
    "without_trained",
]
