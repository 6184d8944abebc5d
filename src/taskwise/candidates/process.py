"""The candidate `process`, for numbers."""

from typing import final

from taskwise.candidates.base import Decisions, Standing
from taskwise.candidates.neural_process import NeuralProcess
from taskwise.candidates.recipe import Recipe
from taskwise.scenarios import Scenario


@final
class Process(Recipe):
    """The neural process without its perceptron, which does better where tasks are few."""

    recipe = NeuralProcess.recipe | {
        "encoder.width": 0,
        "training.steps": 120,
        "training.batch": 24,
        "training.head_rate": 4.5,
        "training.weight_decay": 0.1,
    }

    @classmethod
    def suits(cls, decisions: Decisions) -> bool:
        return decisions.is_numeric

    @classmethod
    def standing(cls, scenario: Scenario, has_support: bool) -> Standing:
        return "favoured" if has_support and not scenario.extrapolates else "usual"
