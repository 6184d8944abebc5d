"""The multi-class support vector machine of MetaOptNet."""

from typing import final

import torch
from pydantic import PositiveFloat

from taskwise.compute.devices import precise
from taskwise.episodes import Examples
from taskwise.learners.base import Learner, Predictor, Problem, linear
from taskwise.learners.hyperparameters import EXAMPLE_WEIGHTS, Hyperparameter, Psi
from taskwise.solvers.svm import solve_svm


@final
class Svm(Learner):
    """The Crammer-Singer SVM, with the identity added to its Gram matrix as in MetaOptNet.

    MetaOptNet stops an interior-point method after 15 iterations in training and 3 at test time. This learner
    solves the same problem to convergence, on features multiplied by learned scales (`gates`).

    Args:
        problem: The width of the features, and the classes.
        cost: The starting value of C. The dual variables of example i are bounded by C · weights_i.
        temperature: The starting factor on the logits.
        tolerance: The largest violation of the optimality conditions that counts as converged.
    """

    largest_support = 2_000

    def __init__(
        self,
        problem: Problem,
        cost: PositiveFloat = 0.1,
        temperature: PositiveFloat = 1.0,
        tolerance: PositiveFloat = 1e-9,
    ) -> None:
        problem.require_classes("svm")
        self._tolerance = tolerance
        self.hyperparameters = {
            "weights": EXAMPLE_WEIGHTS,
            "gates": Hyperparameter(torch.ones(problem.features)),
            "cost": Hyperparameter(cost),
            "temperature": Hyperparameter(temperature),
        }

    def footprint(self, examples: int, width: int) -> int:
        """The solver holds about six matrices as large as the Gram matrix, in double precision."""
        return examples * (width + 12 * examples)

    def fit(self, support: Examples, psi: Psi) -> Predictor:
        assert support.classes is not None
        x = precise(support.inputs * psi["gates"][:, None] * support.mask[..., None])
        cost = psi["cost"][:, None] * psi["weights"] * support.mask
        dual, converged = solve_svm(x @ x.mT, support.dense_targets(), cost, support.classes, self._tolerance)
        weight = (x.mT @ dual).to(support.inputs.dtype)
        return linear(weight * (psi["gates"] * psi["temperature"][:, None])[..., None], None, converged)
