"""Class means with a shared, shrunk covariance: regularised linear discriminant analysis."""

from dataclasses import dataclass
from typing import Self, final

import torch
from pydantic import PositiveFloat
from torch import Tensor

from taskwise.compute.devices import precise
from taskwise.episodes import Examples
from taskwise.learners.base import ClosedFormLearner, Predictor, Problem, linear
from taskwise.learners.hyperparameters import EXAMPLE_WEIGHTS, Hyperparameter, Psi
from taskwise.likelihoods.losses import ABSENT
from taskwise.solvers.ridge import solve_ridge

_LEAST_COUNT = 1e-6  # a class with less weight than this is absent


@final
class Gaussian(ClosedFormLearner):
    """Scores class k by −temperature · (x − c_k)ᵀ P (x − c_k), with precision P = (I + S / shrinkage)⁻¹.

    Features are first multiplied by learned scales (`gates`). c_k is the weighted mean of class k, and S is
    the weighted scatter matrix of all examples about their own class's mean. Directions in which the examples
    of a class vary therefore count for less, and more so as the support grows. With one shot, or with a large
    shrinkage, this is the prototype learner.

    Where tasks share their classes, each class also has `prior_count` pseudo-examples at a meta-learned
    point, `prior`, and the logarithm of its count is added to its logit.

    Args:
        problem: The width of the features, and whether tasks share their classes.
        shrinkage: The starting weight of the identity against the summed scatter.
        temperature: The starting factor on the logits.
        cosine: Whether to rescale all class means to the same distance from their centre, so that only their
            directions count. With few shots, that distance is mostly noise.
    """

    def __init__(
        self,
        problem: Problem,
        shrinkage: PositiveFloat = 1.0,
        temperature: PositiveFloat = 1.0,
        cosine: bool = False,
    ) -> None:
        problem.require_classes("gaussian")
        self._cosine, self._shared = cosine, problem.shared_outputs > 0
        self.hyperparameters = {
            "weights": EXAMPLE_WEIGHTS,
            "gates": Hyperparameter(torch.ones(problem.features)),
            "shrinkage": Hyperparameter(shrinkage, reach=5.0),
            "temperature": Hyperparameter(temperature),
        }
        if problem.shared_outputs:
            centres = torch.zeros(problem.shared_outputs, problem.features)
            self.hyperparameters["prior"] = Hyperparameter(centres, positive=False, reach=0.0)
            self.hyperparameters["prior_count"] = Hyperparameter(1.0)

    def fit(self, support: Examples, psi: Psi) -> Predictor:
        classes = _ClassStatistics.of(support, psi)
        directions = classes.times_precision(classes.centred_means)
        slopes, bias = self._logit_coefficients(
            (directions * classes.centred_means).sum(2)[:, None], classes.counts[:, None], psi
        )
        weight = directions.mT * slopes
        bias = (bias - classes.centre @ weight)[:, 0]
        dtype = support.inputs.dtype
        return linear((weight * psi["gates"][..., None]).to(dtype), bias.to(dtype))

    def leave_one_out(self, support: Examples, psi: Psi) -> Tensor:
        """Return (B, N, K) logits for each example from the fit to the others, by a rank-one update.

        Let r be an example's residual from its class mean, w its weight, and n its class's total weight.
        Leaving it out moves that mean by −step · r, where step = w / (n − w), and subtracts step · n · r rᵀ
        from S. By the Sherman-Morrison formula, P then becomes P + gain · P r rᵀ P.

        So only inner products under P are needed. Below, u is a centred class mean and v the centred example.
        `p_a` stands for P a, and `a_b` for aᵀ P b.
        """
        classes, size = _ClassStatistics.of(support, psi), support.mask.shape[1]
        class_weights, residuals = classes.class_weights[:, :size], classes.residuals[:, :size]
        one_hot, weight = precise(support.dense_targets()), class_weights.sum(2, keepdim=True)
        count = one_hot @ classes.counts[..., None]
        has_others = count - weight > _LEAST_COUNT
        step = has_others * weight / (count - weight).where(has_others, 1)

        # Without the example, centred mean k is u_k + mean_shift_k r and the example is v + centre_shift r.
        centre_shift = step / (classes.counts > _LEAST_COUNT).sum(1).clamp_min(1)[:, None, None]
        mean_shift = centre_shift - step * one_hot
        v = residuals + one_hot @ classes.centred_means
        p_u, p_r = classes.times_precision(classes.centred_means), classes.times_precision(residuals)
        r_r, v_r = (residuals * p_r).sum(2, keepdim=True), (v * p_r).sum(2, keepdim=True)
        u_r, u_u = residuals @ p_u.mT, (classes.centred_means * p_u).sum(2)[:, None]
        mean_r, example_r = u_r + mean_shift * r_r, v_r + centre_shift * r_r
        gain = step * count / (classes.shrinkage[:, None, None] - step * count * r_r)

        products = v @ p_u.mT + centre_shift * u_r + mean_shift * example_r + gain * example_r * mean_r
        squared_lengths = u_u + mean_shift * (u_r + mean_r) + gain * mean_r.square()
        slopes, bias = self._logit_coefficients(squared_lengths, classes.counts[:, None] - class_weights, psi)
        return (slopes * products + bias).to(support.inputs.dtype)

    def _logit_coefficients(self, squared_lengths: Tensor, counts: Tensor, psi: Psi) -> tuple[Tensor, Tensor]:
        """Return the slopes and biases with which logit k is slope_k · vᵀ P u_k + bias_k.

        v is the centred query, u_k the centred mean of class k, and `squared_lengths` holds u_kᵀ P u_k. All
        tensors are (B, N, K), where N is 1 unless each example has a fit of its own.
        """
        present, temperature = counts > _LEAST_COUNT, psi["temperature"][:, None, None]
        slopes, bias = 2 * temperature * present, -temperature * squared_lengths
        if self._cosine:
            lengths = squared_lengths.clamp_min(1e-12).sqrt()
            mean_length = (lengths * present).sum(2, keepdim=True) / present.sum(2, keepdim=True).clamp_min(1)
            slopes, bias = slopes * mean_length / lengths, torch.zeros_like(bias)
        if self._shared:
            bias = bias + counts.where(present, 1).log()
        return slopes, bias.where(present, ABSENT)


@dataclass(frozen=True)
class _ClassStatistics:
    """The class statistics of a support's gated features. A prior adds K pseudo-examples to the N rows.

    Attributes:
        class_weights: (B, N, K) each row's weight in each class.
        counts: (B, K) each class's total weight.
        centre: (B, 1, d) the average of the means of the classes that are present.
        centred_means: (B, K, d) each class mean minus the centre.
        residuals: (B, N, d) each row minus its class's mean.
        shrinkage: (B,) the weight of the identity against the scatter.
    """

    class_weights: Tensor
    counts: Tensor
    centre: Tensor
    centred_means: Tensor
    residuals: Tensor
    shrinkage: Tensor

    @classmethod
    def of(cls, support: Examples, psi: Psi) -> Self:
        rows, one_hot = precise(support.inputs), precise(support.dense_targets())
        weights = support.mask * psi["weights"]
        if "prior" in psi:
            ways = support.outputs
            identity = torch.eye(ways, dtype=rows.dtype, device=rows.device).expand(len(rows), -1, -1)
            rows, one_hot = torch.cat([rows, precise(psi["prior"])], 1), torch.cat([one_hot, identity], 1)
            weights = torch.cat([weights, psi["prior_count"][:, None].expand(-1, ways)], 1)
        rows, class_weights = rows * psi["gates"][:, None], one_hot * weights[..., None]
        counts = class_weights.sum(1)
        present = counts[..., None] > _LEAST_COUNT
        means = class_weights.mT @ rows / counts[..., None].where(present, 1)
        centre = means.sum(1, keepdim=True) / present.sum(1, keepdim=True).clamp_min(1)
        residuals = rows - one_hot @ means
        return cls(class_weights, counts, centre, means - centre, residuals, precise(psi["shrinkage"]))

    def times_precision(self, vectors: Tensor) -> Tensor:
        """Multiply (B, M, d) vectors by P = (I + S / shrinkage)⁻¹.

        With the residuals as rows of R, P v = v − β, where β is the weighted ridge fit of R v on R.
        """
        count, width = vectors.shape[1:]
        if count > width:  # solving for P itself then takes fewer right-hand sides
            identity = torch.eye(width, dtype=vectors.dtype, device=vectors.device)
            return vectors @ self.times_precision(identity.expand(len(vectors), -1, -1))
        targets = self.residuals @ vectors.mT
        return vectors - solve_ridge(self.residuals, targets, self.class_weights.sum(2), self.shrinkage).mT
