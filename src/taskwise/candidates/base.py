"""What a candidate is: one method that `fit` may try."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

from torch import nn

from taskwise.config import Config, Settings
from taskwise.config.options import data_config
from taskwise.data.collection import Collection
from taskwise.data.preprocessing import Preprocessing
from taskwise.likelihoods import Likelihood, likelihood_for
from taskwise.likelihoods.number import Numeric
from taskwise.models.method import Method
from taskwise.scenarios import Scenario, scenario_for
from taskwise.training import Outcome
from taskwise.training.meta_training import Pools, Slot

Standing = Literal["favoured", "usual", "barred"]
"""How a candidate enters the vote on a blend: with a vote already, with none, or not at all."""


@dataclass(frozen=True)
class Decisions:
    """What `fit` has settled before it turns to methods.

    Attributes:
        data: The examples to train on.
        given: The user's settings.
        scenario: How the model will be used.
        likelihood: What kind of value the target is.
    """

    data: Collection
    given: Settings
    scenario: type[Scenario]
    likelihood: type[Likelihood]

    @classmethod
    def of(cls, data: Collection, given: Settings) -> Self:
        """Look up the scenario and the likelihood that this data and these settings call for."""
        config = data_config(given)
        return cls(data, given, scenario_for(data, config), likelihood_for(data.labels, data.tasks, config))

    @property
    def is_numeric(self) -> bool:
        """Whether the target is a number of any kind."""
        return issubclass(self.likelihood, Numeric)


class Candidate(ABC):
    """Says when a method is worth trying and with which settings, and builds and fits it.

    Most candidates are a `Recipe` of parts. Any other gives a `Method` of its own, and may be that method
    itself. Either way, a new candidate is one class and a line in `CANDIDATES`.

    Attributes:
        gives_quantiles: Whether its method is a `Forecaster`. A blend with one is weighed by backtests.
        needs_support: Whether it has nothing to say of a task without examples.
        is_favoured: Whether it is so often good that it starts with a vote, except in a forecast.
    """

    gives_quantiles: ClassVar[bool] = False
    needs_support: ClassVar[bool] = False
    is_favoured: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def suits(cls, decisions: Decisions) -> bool:
        """Whether to try this candidate."""

    @classmethod
    @abstractmethod
    def settings(cls, decisions: Decisions) -> Settings:
        """Return its own defaults, which the user's settings then override."""

    @classmethod
    @abstractmethod
    def build(
        cls, config: Config, preprocessing: Preprocessing, network: nn.Module | None, load: bool
    ) -> Method:
        """Build the method, unfitted and on the CPU. `network` and `load` are as for `assemble`."""

    @classmethod
    @abstractmethod
    def learn(cls, method: Method, config: Config, pools: Pools, slot: Slot) -> Outcome:
        """Fit a built method to the training rows, in place. Its state dict is what a run stores."""

    @classmethod
    def standing(cls, scenario: Scenario, has_support: bool) -> Standing:
        """Say how it enters the vote for tasks with support, or for those without."""
        return "favoured" if cls.is_favoured and has_support and not scenario.extrapolates else "usual"

    @classmethod
    def takes(cls, key: str, settings: Settings) -> bool:
        """Whether a user's setting means anything to this candidate, whose defaults are `settings`."""
        return not key.startswith(("encoder.", "learner."))
