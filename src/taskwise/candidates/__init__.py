"""The methods that `fit` tries and blends for a table of tasks, one in a file."""

from taskwise.candidates.base import Candidate, Decisions
from taskwise.candidates.boosted import Boosted
from taskwise.candidates.experts import WeightedExperts
from taskwise.candidates.linear import Linear
from taskwise.candidates.logarithmic import Logarithmic
from taskwise.candidates.neural import Neural
from taskwise.candidates.neural_process import NeuralProcess
from taskwise.candidates.pretrained import Pretrained
from taskwise.candidates.prior import Prior
from taskwise.candidates.process import Process
from taskwise.candidates.process_without_trend import ProcessWithoutTrend
from taskwise.candidates.recipe import Recipe
from taskwise.config import Config
from taskwise.errors import choose

CANDIDATES: dict[str, type[Candidate]] = {
    "experts": WeightedExperts,
    "pretrained": Pretrained,
    "neural process": NeuralProcess,
    "process": Process,
    "linear": Linear,
    "process without trend": ProcessWithoutTrend,
    "logarithmic": Logarithmic,
    "prior": Prior,
    "boosted": Boosted,
    "neural": Neural,
}
"""Each candidate by the name that `fit` prints and a run stores."""

__all__ = ["CANDIDATES", "Candidate", "Decisions", "Recipe", "candidate_of"]


def candidate_of(config: Config) -> type[Candidate]:
    """Return the candidate that these settings are for. If they name none, they are a recipe."""
    return Recipe if config.candidate is None else choose("candidate", config.candidate, CANDIDATES)
