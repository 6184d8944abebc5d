"""The candidate `prior`, for numbers."""

from typing import final

from taskwise.candidates.base import Decisions, Standing
from taskwise.candidates.process import Process
from taskwise.candidates.recipe import Recipe
from taskwise.config import Settings
from taskwise.scenarios import Scenario


@final
class Prior(Recipe):
    """The process, trained on tasks with one row or none, and used only for those with none.

    The other candidates learn how the target moves within a task. Without support, what matters is how it
    differs between tasks, and the same column can say quite another thing about that.
    """

    recipe = Process.recipe | {"encoder.between": True, "encoder.depth": 4, "training.steps": 60}

    @classmethod
    def suits(cls, decisions: Decisions) -> bool:
        return decisions.is_numeric and not decisions.scenario.extrapolates

    @classmethod
    def settings(cls, decisions: Decisions) -> Settings:
        settings = super().settings(decisions)
        return settings | ({"episodes.shots": 1} if settings.get("training.nested") else {})

    @classmethod
    def standing(cls, scenario: Scenario, has_support: bool) -> Standing:
        return "barred" if has_support else "usual"
