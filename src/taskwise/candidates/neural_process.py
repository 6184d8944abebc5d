"""The candidate `neural process`, for numbers."""

from typing import final

from taskwise.candidates.base import Decisions
from taskwise.candidates.recipe import Recipe


@final
class NeuralProcess(Recipe):
    """A Student-t process on the inputs, the pooled model's prediction and a perceptron's features."""

    is_favoured = True
    recipe = {
        "encoder.name": "pooled",
        "learner.name": "gp",
        "learner.rank": 20,
        "training.steps": 125,  # a step's cost is mostly fixed, so few large ones are cheaper than many small
        "training.batch": 32,
    }

    @classmethod
    def suits(cls, decisions: Decisions) -> bool:
        return decisions.is_numeric
