"""The candidate `process`, for numbers."""

from typing import final

from taskwise.candidates.base import Decisions
from taskwise.candidates.neural_process import NeuralProcess
from taskwise.candidates.recipe import Recipe


@final
class Process(Recipe):
    """The neural process without its perceptron, which does better where tasks are few."""

    is_favoured = True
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
