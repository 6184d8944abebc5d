"""Policies h(D; θ), which map a task's support set D to its learner's hyperparameters ψ."""

from taskwise.policies.base import Policy
from taskwise.policies.conditional import Conditional
from taskwise.policies.constant import Constant

POLICIES: dict[str, type[Policy]] = {"constant": Constant, "conditional": Conditional}

__all__ = ["Conditional", "Constant", "Policy"]
