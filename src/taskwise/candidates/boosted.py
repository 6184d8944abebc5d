"""The candidate `boosted`, for classes."""

from typing import final

from taskwise.candidates.base import Decisions
from taskwise.candidates.recipe import Recipe


@final
class Boosted(Recipe):
    """Logistic regression on the inputs and on the pooled model's effects and boosted prediction."""

    recipe = {
        "encoder.name": "pooled",
        "encoder.width": 0,
        "training.steps": 100,
        "training.rate": 0.1,
        "training.weight_decay": 0.1,
    }

    @classmethod
    def suits(cls, decisions: Decisions) -> bool:
        return not decisions.is_numeric
