"""The candidate `logarithmic`, for amounts."""

from typing import final

from taskwise.candidates.base import Decisions
from taskwise.candidates.neural_process import NeuralProcess
from taskwise.candidates.recipe import Recipe
from taskwise.config import Settings
from taskwise.likelihoods.amount import NOUNS


@final
class Logarithmic(Recipe):
    """The neural process on the target's logarithm, where effects multiply and all sizes of task count."""

    is_favoured = True
    recipe = NeuralProcess.recipe | {"learner.skewed": False, "adapting.logarithm": True}

    @classmethod
    def suits(cls, decisions: Decisions) -> bool:
        given = decisions.given
        return bool(given.get("adapting.rescale")) and given.get("data.target_kind") in NOUNS

    @classmethod
    def takes(cls, key: str, settings: Settings) -> bool:
        return key != "learner.skewed" and super().takes(key, settings)
