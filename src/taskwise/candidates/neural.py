"""The candidate `neural`, for classes."""

from typing import final

from taskwise.candidates.base import Decisions
from taskwise.candidates.recipe import Recipe


@final
class Neural(Recipe):
    """The boosted candidate with a perceptron's features too."""

    recipe = {
        "encoder.name": "pooled",
        "encoder.width": 32,
        "training.steps": 150,
        "training.rate": 0.01,
        "training.head_rate": 10.0,
        "training.weight_decay": 1.0,
    }

    @classmethod
    def suits(cls, decisions: Decisions) -> bool:
        return not decisions.is_numeric
