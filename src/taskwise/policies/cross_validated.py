"""Per-task cross-validation of the penalty, as a classical baseline for learned policies."""

from typing import final

import torch

from taskwise.compute.devices import upload
from taskwise.episodes import Examples
from taskwise.learners import ClosedFormLearner, Learner
from taskwise.learners.hyperparameters import Psi
from taskwise.likelihoods.losses import losses
from taskwise.policies.base import Policy


@final
class CrossValidated(Policy):
    """Takes ψ from the policy `shared`, and tunes each task's penalty by leave-one-out.

    It tries nine factors on the penalty, from 0.01 to 100, and keeps the one with the lowest mean loss.
    """

    def __init__(self, shared: Policy, learner: Learner) -> None:
        super().__init__()
        assert isinstance(learner, ClosedFormLearner)
        self.shared, self._learner = shared, learner

    def forward(self, support: Examples) -> Psi:
        psi, factors = self.shared(support), upload(torch.logspace(-2, 2, 9), support.inputs.device)
        tried = (self._learner.leave_one_out(support, psi | {"penalty": psi["penalty"] * f}) for f in factors)
        errors = torch.stack([support.mean(losses(outputs, support)) for outputs in tried])
        return psi | {"penalty": psi["penalty"] * factors[errors.argmin(0)]}
