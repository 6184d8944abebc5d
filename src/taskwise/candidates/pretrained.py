"""The candidate `pretrained`, for series."""

from typing import final

from torch import nn

from taskwise.candidates.base import Candidate, Decisions
from taskwise.config import Config, Settings
from taskwise.data.preprocessing import Preprocessing
from taskwise.likelihoods.number import Numeric
from taskwise.models.chronos import Chronos
from taskwise.models.method import Method
from taskwise.pretrained.chronos import pipeline
from taskwise.scenarios import Series
from taskwise.series.history import Seasons
from taskwise.training import Outcome
from taskwise.training.meta_training import Pools, Slot


@final
class Pretrained(Candidate):
    """The forecaster that `--pretrained` names. It is used as it comes, and a run stores only its name."""

    gives_quantiles = needs_support = True

    @classmethod
    def suits(cls, decisions: Decisions) -> bool:
        return decisions.scenario is Series and bool(decisions.given.get("pretrained"))

    @classmethod
    def settings(cls, decisions: Decisions) -> Settings:
        return {"data.problem": "regression", "encoder.name": "identity", "learner.name": "pretrained"}

    @classmethod
    def build(
        cls, config: Config, preprocessing: Preprocessing, network: nn.Module | None, load: bool
    ) -> Chronos:
        assert isinstance(preprocessing.targets, Numeric) and config.data.seasons is not None
        assert config.pretrained is not None
        return Chronos(config.pretrained, Seasons(*config.data.seasons), preprocessing.targets)

    @classmethod
    def learn(cls, method: Method, config: Config, pools: Pools, slot: Slot) -> Outcome:
        assert isinstance(method, Chronos) and isinstance(pools.scenario, Series)
        pipeline(method.name, method.device)  # a model that cannot be loaded is refused before any backtest
        method.steps.fill_(pools.scenario.steps)
        return Outcome([0], [float("inf")], [0])
