"""The classical way to set a task's hyperparameter, as a baseline for learned policies."""

from typing import final

import torch

from taskwise.episodes import Examples
from taskwise.learners import ClosedFormLearner, Learner
from taskwise.learners.base import losses
from taskwise.learners.hyperparameters import Psi
from taskwise.policies.base import Policy


@final
class CrossValidated(Policy):
    """Another policy's ψ, with the penalty scaled by the factor of each task's lowest leave-one-out loss."""

    def __init__(self, shared: Policy, learner: Learner) -> None:
        super().__init__()
        assert isinstance(learner, ClosedFormLearner)
        self.shared, self._learner = shared, learner

    def forward(self, support: Examples) -> Psi:
        psi, factors = self.shared(support), torch.logspace(-2, 2, 9, device=support.inputs.device)
        tried = (self._learner.leave_one_out(support, psi | {"penalty": psi["penalty"] * f}) for f in factors)
        errors = torch.stack([support.mean(losses(outputs, support)) for outputs in tried])
        return psi | {"penalty": psi["penalty"] * factors[errors.argmin(0)]}
