"""The candidate `linear`, for numbers and for classes."""

from typing import final

from taskwise.candidates.base import Decisions
from taskwise.candidates.recipe import Recipe


@final
class Linear(Recipe):
    """Ridge or logistic regression on the inputs, around a learned prior: a linear mixed model."""

    recipe = {"training.steps": 100}

    @classmethod
    def suits(cls, decisions: Decisions) -> bool:
        return True
