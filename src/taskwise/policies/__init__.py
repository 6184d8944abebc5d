"""Policies h(D; θ): from a task's support set to its learner's hyperparameters."""

from taskwise.policies.base import Policy
from taskwise.policies.conditional import Conditional
from taskwise.policies.constant import Constant

POLICIES: dict[str, type[Policy]] = {"constant": Constant, "conditional": Conditional}

__all__ = ["Conditional", "Constant", "Policy"]
