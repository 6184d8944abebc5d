"""The candidate `process without trend`, for forecasts of numbers."""

from typing import final

from taskwise.candidates.base import Decisions
from taskwise.candidates.process import Process
from taskwise.candidates.recipe import Recipe


@final
class ProcessWithoutTrend(Recipe):
    """The process with no slope in time, for series whose past trend will not go on."""

    recipe = Process.recipe | {"encoder.trend": False, "learner.local": 1}

    @classmethod
    def suits(cls, decisions: Decisions) -> bool:
        return decisions.is_numeric and decisions.scenario.extrapolates
