"""The interface of a policy."""

from abc import ABC, abstractmethod

from torch import nn

from taskwise.episodes import Examples
from taskwise.learners.hyperparameters import Psi


class Policy(nn.Module, ABC):
    """Maps each task's support set to the hyperparameters ψ that its learner is fitted with.

    A policy is built as `Policy(declared, problem, **options)`, where `declared` is the learner's
    `hyperparameters`.

    Attributes:
        reads_support: Whether ψ depends on the support. If it does, leave-one-out runs the policy once for
            each fold, so that a held-out label cannot influence its own prediction.
    """

    reads_support: bool = True

    @abstractmethod
    def forward(self, support: Examples) -> Psi:
        """Return the value of every declared hyperparameter for every task of the batch."""
