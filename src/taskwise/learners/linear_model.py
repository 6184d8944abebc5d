"""What the ridge and logistic learners share: gated features, an intercept and a prior mean."""

from dataclasses import dataclass

import torch
from torch import Tensor

from taskwise.episodes import Examples
from taskwise.learners.base import Predictor, Problem, linear
from taskwise.learners.hyperparameters import EXAMPLE_WEIGHTS, Hyperparameter, Psi, fixed


@dataclass(frozen=True)
class LinearModel:
    """A linear model with weights W = prior + gates · V, where only V is fitted to a task and penalised.

    The *gates* are one positive scale for each feature: the larger a gate, the less that feature's weight is
    penalised. The *prior* is the meta-learned W that a task's weights shrink towards. In the terms of a mixed
    model, the prior holds the fixed effects, and gate j is the standard deviation of feature j's slope across
    tasks.

    Attributes:
        problem: The width of the features, and what is predicted.
        intercept: Whether to append a constant feature.
        prior: Whether to learn a prior. It is ignored where each task brings its own classes, because an
            output then has no fixed meaning.
    """

    problem: Problem
    intercept: bool
    prior: bool

    def hyperparameters(self, penalty: float, gate: float) -> dict[str, Hyperparameter]:
        """Declare the model's hyperparameters, with these starting values for the penalty and the gates."""
        gates = torch.tensor([gate] * self.problem.features + [1.0] * self.intercept)
        declared = {
            "weights": EXAMPLE_WEIGHTS,
            "gates": Hyperparameter(gates),
            "penalty": Hyperparameter(penalty, reach=5.0),
            "norm": fixed(0.0),
        }
        if self.prior and self.problem.shared_outputs:
            zeros = torch.zeros(len(gates), self.problem.shared_outputs)
            declared["prior"] = Hyperparameter(zeros, positive=False, reach=0.5)
        return declared

    def design(self, support: Examples, psi: Psi) -> tuple[Tensor, Tensor]:
        """Return the gated features (B, N, d) and the prior's own predictions (B, N, outputs)."""
        x = support.inputs
        if self.intercept:
            x = torch.nn.functional.pad(x, (0, 1), value=1.0)
        prior_outputs = x @ psi["prior"] if "prior" in psi else x.new_zeros(*x.shape[:2], support.outputs)
        return x * psi["gates"][:, None], prior_outputs

    def predictor(
        self, fitted: Tensor, psi: Psi, scale: Tensor, converged: Tensor | None = None
    ) -> Predictor:
        """Return the linear predictor with weights (prior + gates · V) · scale, where V is `fitted`."""
        weight = (fitted * psi["gates"][..., None] + psi.get("prior", 0)) * scale
        if self.intercept:
            return linear(weight[:, :-1], weight[:, -1], converged)
        return linear(weight, None, converged)
