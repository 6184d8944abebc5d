"""What the ridge and logistic learners share: gated features, an intercept and a prior mean."""

from dataclasses import dataclass

import torch
from torch import Tensor

from taskwise.episodes import Examples
from taskwise.learners.base import Predictor, Problem, linear
from taskwise.learners.hyperparameters import EXAMPLE_WEIGHTS, Hyperparameter, Psi, fixed


@dataclass(frozen=True)
class LinearModel:
    """The weights `prior + gates · V`, of which only V is fitted to a task, and penalised.

    Read as a mixed model, the prior holds the fixed effects, and gate j is the spread over tasks of
    feature j's slope. The prior exists only where an output means the same in every task.
    """

    problem: Problem
    intercept: bool
    prior: bool

    def hyperparameters(self, penalty: float, gate: float) -> dict[str, Hyperparameter]:
        """What such a model declares, with these starting values."""
        gates = torch.tensor([gate] * self.problem.features + [1.0] * self.intercept)
        declared = {
            "weights": EXAMPLE_WEIGHTS,
            "gates": Hyperparameter(gates),
            "penalty": Hyperparameter(penalty, reach=5.0),
            "norm": fixed(0.0),
        }
        if self.prior and self.problem.outputs is not None:
            zeros = torch.zeros(len(gates), self.problem.outputs)
            declared["prior"] = Hyperparameter(zeros, positive=False, reach=0.5)
        return declared

    def design(self, support: Examples, psi: Psi) -> tuple[Tensor, Tensor]:
        """The gated features, and what the prior alone predicts for them."""
        x = support.inputs
        if self.intercept:
            x = torch.nn.functional.pad(x, (0, 1), value=1.0)
        expected = x @ psi["prior"] if "prior" in psi else x.new_zeros(*x.shape[:2], support.outputs)
        return x * psi["gates"][:, None], expected

    def predictor(
        self, fitted: Tensor, psi: Psi, scale: Tensor, converged: Tensor | None = None
    ) -> Predictor:
        """The predictor of the weights `fitted` to gated features, plus the prior's, times `scale`."""
        weight = (fitted * psi["gates"][..., None] + psi.get("prior", 0)) * scale
        if self.intercept:
            return linear(weight[:, :-1], weight[:, -1], converged)
        return linear(weight, None, converged)
