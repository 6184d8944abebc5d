"""Multinomial logistic regression."""

from typing import final

from pydantic import PositiveFloat

from taskwise.episodes import Examples
from taskwise.learners.base import Learner, Predictor, Problem
from taskwise.learners.hyperparameters import Hyperparameter, Psi
from taskwise.learners.linear_model import LinearModel
from taskwise.likelihoods.losses import masked
from taskwise.solvers.logistic import solve_logistic


@final
class Logistic(Learner):
    """Minimises Σ_i weights_i CE(Wᵀx_i, y_i) + (penalty + m · norm) ‖(W − prior) / gates‖².

    CE is the cross-entropy and m the number of support examples. `LinearModel` defines the gates and the
    prior, and the Norm regularizer sets `norm`.

    This is Shu's equation 20, except that the paper bounds ‖W‖ and this penalises it. One or the other is
    needed, because a few examples are nearly always separable and cross-entropy alone then has no minimiser.
    The outer gradient comes from implicit differentiation at the solution.

    Args:
        tolerance: The solver stops when the gradient has shrunk to this fraction of its initial size. The
            other arguments are those of `Ridge`.
    """

    def __init__(
        self,
        problem: Problem,
        penalty: PositiveFloat = 0.5,
        gate: PositiveFloat = 1.0,
        intercept: bool = False,
        prior: bool = False,
        temperature: PositiveFloat = 1.0,
        tolerance: PositiveFloat = 1e-6,
    ) -> None:
        problem.require_classes("logistic")
        self._model, self._tolerance = LinearModel(problem, intercept, prior), tolerance
        self.hyperparameters = self._model.hyperparameters(penalty, gate)
        self.hyperparameters["temperature"] = Hyperparameter(temperature)

    def fit(self, support: Examples, psi: Psi) -> Predictor:
        x, prior_logits = self._model.design(support, psi)
        fitted, converged = solve_logistic(
            x,
            support.dense_targets(),
            masked(prior_logits, support.classes),
            support.mask * psi["weights"],
            psi["penalty"] + support.mask.sum(1) * psi["norm"],
            self._tolerance,
        )
        return self._model.predictor(fitted, psi, psi["temperature"][:, None, None], converged)
