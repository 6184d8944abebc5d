"""Ridge regression, on numbers or on one-hot classes."""

from typing import final

from pydantic import PositiveFloat
from torch import Tensor

from taskwise.episodes import Examples
from taskwise.learners.base import ClosedFormLearner, Predictor, Problem
from taskwise.learners.hyperparameters import Hyperparameter, Psi
from taskwise.learners.linear_model import LinearModel
from taskwise.solvers.ridge import held_out_residuals, solve_ridge


@final
class Ridge(ClosedFormLearner):
    """Minimises Σ_i weights_i ‖y_i − Wᵀx_i‖² + (penalty + m · norm) ‖(W − prior) / gates‖².

    This is Shu's equation 11, solved exactly. The penalty makes the minimiser unique when there are fewer
    shots than features. `LinearModel` defines the gates and the prior. The Norm regularizer sets `norm`,
    which is multiplied by the number of examples m because it is defined against the mean loss.

    Args:
        penalty: The starting value of λ, which is weighed against the summed squared error. MetaOptNet uses
            50.
        gate: The starting scale of every feature.
        intercept: Whether to append a constant feature.
        prior: Whether to shrink the weights towards a meta-learned mean instead of zero.
        temperature: The starting factor on the logits. MetaOptNet's formulation is equivalent to 2.
    """

    def __init__(
        self,
        problem: Problem,
        penalty: PositiveFloat = 1.0,
        gate: PositiveFloat = 1.0,
        intercept: bool = False,
        prior: bool = False,
        temperature: PositiveFloat = 5.0,
    ) -> None:
        self._model = LinearModel(problem, intercept, prior)
        self.hyperparameters = self._model.hyperparameters(penalty, gate)
        if problem.classification:
            self.hyperparameters["temperature"] = Hyperparameter(temperature)

    def fit(self, support: Examples, psi: Psi) -> Predictor:
        x, expected = self._model.design(support, psi)
        penalty = psi["penalty"] + support.mask.sum(1) * psi["norm"]
        fitted = solve_ridge(x, support.dense_targets() - expected, support.mask * psi["weights"], penalty)
        return self._model.predictor(fitted, psi, _temperature(psi))

    def leave_one_out(self, support: Examples, psi: Psi) -> Tensor:
        x, expected = self._model.design(support, psi)
        y = support.dense_targets()
        penalty = psi["penalty"] + (support.mask.sum(1) - 1).clamp_min(0) * psi["norm"]
        residuals = held_out_residuals(x, y - expected, support.mask * psi["weights"], penalty)
        return (y - residuals) * _temperature(psi)


def _temperature(psi: Psi) -> Tensor:
    """Return the factor on the logits, which is 1 in regression."""
    return psi["temperature"][:, None, None] if "temperature" in psi else psi["penalty"].new_ones(())
