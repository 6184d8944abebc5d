"""Multinomial logistic regression."""

from typing import final

from pydantic import PositiveFloat

from taskwise.episodes import Examples
from taskwise.learners.base import Learner, Predictor, Problem, masked
from taskwise.learners.hyperparameters import Hyperparameter, Psi
from taskwise.learners.linear_model import LinearModel
from taskwise.solvers.logistic import solve_logistic


@final
class Logistic(Learner):
    """Minimises Σ_i weights_i CE(Wᵀx_i, y_i) + (penalty + m · norm) ‖(W − prior) / gates‖².

    This is Shu's equation 20. The paper bounds ‖W‖ where this penalises it: a few examples are nearly
    always separable, and cross-entropy alone then has no minimiser. The gradient is implicit.

    Args:
        tolerance: Stop when the gradient is this share of the first. The rest are as for `Ridge`.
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
        x, expected = self._model.design(support, psi)
        fitted, converged = solve_logistic(
            x,
            support.dense_targets(),
            masked(expected, support.classes),
            support.mask * psi["weights"],
            psi["penalty"] + support.mask.sum(1) * psi["norm"],
            self._tolerance,
        )
        return self._model.predictor(fitted, psi, psi["temperature"][:, None, None], converged)
