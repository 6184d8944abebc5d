"""Nearest class mean, as in prototypical networks."""

from typing import final

import torch
from pydantic import PositiveFloat
from torch import Tensor

from taskwise.episodes import Examples
from taskwise.learners.base import ClosedFormLearner, Predictor, Problem, linear
from taskwise.learners.hyperparameters import EXAMPLE_WEIGHTS, Hyperparameter, Psi
from taskwise.likelihoods.losses import ABSENT


@final
class Prototype(ClosedFormLearner):
    """Scores class k by −temperature · ‖gates · (x − c_k)‖², where c_k is the class's weighted mean.

    The gates are one learned scale for each feature. The term ‖gates · x‖² is the same for every class and is
    left out, which makes the predictor linear. Where tasks share their classes, each mean also includes
    `prior_count` pseudo-examples at a meta-learned point, `prior`. A class can then be predicted even if the
    support has no example of it.

    Args:
        temperature: The starting factor on the logits.
        per_dimension: Whether to divide the logits by the number of features, as MetaOptNet's ProtoNet does.
    """

    def __init__(
        self, problem: Problem, temperature: PositiveFloat = 1.0, per_dimension: bool = False
    ) -> None:
        problem.require_classes("prototype")
        self._logit_scale = 1 / problem.features if per_dimension else 1.0
        self.hyperparameters = {
            "weights": EXAMPLE_WEIGHTS,
            "gates": Hyperparameter(torch.ones(problem.features)),
            "temperature": Hyperparameter(temperature),
        }
        if problem.shared_outputs:
            centres = torch.zeros(problem.shared_outputs, problem.features)
            self.hyperparameters["prior"] = Hyperparameter(centres, positive=False, reach=0.0)
            self.hyperparameters["prior_count"] = Hyperparameter(1.0)

    def fit(self, support: Examples, psi: Psi) -> Predictor:
        _, sums, counts = _class_sums(support, psi)
        slopes, bias = self._logit_coefficients(sums, counts, psi)
        return linear(slopes.mT, bias)

    def leave_one_out(self, support: Examples, psi: Psi) -> Tensor:
        """Leaving an example out changes only its own class's mean, so only that logit is recomputed."""
        class_weights, sums, counts = _class_sums(support, psi)
        x, one_hot = support.inputs, support.dense_targets()
        weights = class_weights.sum(2, keepdim=True)
        slopes, bias = self._logit_coefficients(one_hot @ sums - weights * x, one_hot @ counts - weights, psi)
        own_logit = (slopes * x).sum(2) + bias
        slopes, bias = self._logit_coefficients(sums, counts, psi)
        return torch.where(one_hot > 0, own_logit[..., None], x @ slopes.mT + bias[:, None])

    def _logit_coefficients(self, sums: Tensor, counts: Tensor, psi: Psi) -> tuple[Tensor, Tensor]:
        """Return the slopes (B, K, d) and biases (B, K) of the logits for the class means `sums / counts`."""
        present = counts > 1e-6
        means = sums / counts.where(present, 1)
        scaled = means * (self._logit_scale * psi["temperature"][:, None] * psi["gates"].square())[:, None]
        return 2 * scaled * present, (-(scaled * means).sum(2)).where(present[..., 0], ABSENT)


def _class_sums(support: Examples, psi: Psi) -> tuple[Tensor, Tensor, Tensor]:
    """Return each example's weight in each class, and each class's weighted sum and total weight.

    The shapes are (B, N, K), (B, K, d) and (B, K, 1). The last two include the prior's pseudo-examples.
    """
    class_weights = support.dense_targets() * (support.mask * psi["weights"])[..., None]
    sums, counts = class_weights.mT @ support.inputs, class_weights.sum(1)[..., None]
    if "prior" in psi:
        copies = psi["prior_count"][:, None, None]
        sums, counts = sums + copies * psi["prior"], counts + copies
    return class_weights, sums, counts
