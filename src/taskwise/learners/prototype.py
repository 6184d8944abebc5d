"""Nearest class mean, as in prototypical networks."""

from typing import final

import torch
from pydantic import PositiveFloat
from torch import Tensor

from taskwise.episodes import Examples
from taskwise.learners.base import ABSENT, ClosedFormLearner, Predictor, Problem, linear
from taskwise.learners.hyperparameters import EXAMPLE_WEIGHTS, Hyperparameter, Psi


@final
class Prototype(ClosedFormLearner):
    """Scores class k by −temperature · ‖gates · (x − c_k)‖², where c_k is the class's weighted mean.

    The term ‖gates · x‖² is the same for every class and is left out, which makes the predictor linear.
    Where tasks share their classes, each mean also counts `prior_count` copies of a meta-learned
    `prior`, so that a class can be predicted although the support lacks it.

    Args:
        temperature: The starting factor on the logits.
        per_dimension: Also divide by the number of features, as MetaOptNet's ProtoNet does.
    """

    def __init__(
        self, problem: Problem, temperature: PositiveFloat = 1.0, per_dimension: bool = False
    ) -> None:
        problem.require_classes("prototype")
        self._unit = 1 / problem.features if per_dimension else 1.0
        self.hyperparameters = {
            "weights": EXAMPLE_WEIGHTS,
            "gates": Hyperparameter(torch.ones(problem.features)),
            "temperature": Hyperparameter(temperature),
        }
        if problem.outputs is not None:
            centres = torch.zeros(problem.outputs, problem.features)
            self.hyperparameters["prior"] = Hyperparameter(centres, positive=False, reach=0.0)
            self.hyperparameters["prior_count"] = Hyperparameter(1.0)

    def fit(self, support: Examples, psi: Psi) -> Predictor:
        _, sums, counts = _class_sums(support, psi)
        slopes, bias = self._scores(sums, counts, psi)
        return linear(slopes.mT, bias)

    def leave_one_out(self, support: Examples, psi: Psi) -> Tensor:
        """Only an example's own class changes without it: take it out of that one mean."""
        shares, sums, counts = _class_sums(support, psi)
        x, one_hot = support.inputs, support.dense_targets()
        weights = shares.sum(2, keepdim=True)
        slopes, bias = self._scores(one_hot @ sums - weights * x, one_hot @ counts - weights, psi)
        alone = (slopes * x).sum(2) + bias
        slopes, bias = self._scores(sums, counts, psi)
        return torch.where(one_hot > 0, alone[..., None], x @ slopes.mT + bias[:, None])

    def _scores(self, sums: Tensor, counts: Tensor, psi: Psi) -> tuple[Tensor, Tensor]:
        """The slopes (B, K, d) and biases (B, K) of the means `sums / counts`."""
        seen = counts > 1e-6
        means = sums / counts.where(seen, 1)
        scaled = means * (self._unit * psi["temperature"][:, None] * psi["gates"].square())[:, None]
        return 2 * scaled * seen, (-(scaled * means).sum(2)).where(seen[..., 0], ABSENT)


def _class_sums(support: Examples, psi: Psi) -> tuple[Tensor, Tensor, Tensor]:
    """Each example's weight in each class (B, N, K), the weighted sums (B, K, d), and the counts."""
    shares = support.dense_targets() * (support.mask * psi["weights"])[..., None]
    sums, counts = shares.mT @ support.inputs, shares.sum(1)[..., None]
    if "prior" in psi:
        copies = psi["prior_count"][:, None, None]
        sums, counts = sums + copies * psi["prior"], counts + copies
    return shares, sums, counts
