"""Class means with a shared, shrunk covariance: regularised linear discriminant analysis."""

from dataclasses import dataclass
from typing import Self, final

import torch
from pydantic import PositiveFloat
from torch import Tensor

from taskwise.compute.devices import precise
from taskwise.episodes import Examples
from taskwise.learners.base import ABSENT, ClosedFormLearner, Predictor, Problem, linear
from taskwise.learners.hyperparameters import EXAMPLE_WEIGHTS, Hyperparameter, Psi
from taskwise.solvers.ridge import solve_ridge

_LEAST_COUNT = 1e-6  # a class with less weight than this is absent


@final
class Gaussian(ClosedFormLearner):
    """Scores class k by −temperature · (x − c_k)ᵀ (I + S / shrinkage)⁻¹ (x − c_k), on gated features.

    c_k is the class's weighted mean and S the weighted scatter of all examples about their own class's
    mean. Directions in which examples of one class differ therefore count for less, the more so the more
    examples show it. With one shot, or a large shrinkage, this is the prototype learner.

    Where tasks share their classes, each class also has `prior_count` copies of a meta-learned `prior`,
    and its logit gains the logarithm of its count. `fit` also honours `offsets` in ψ, (B, K) amounts to
    take off each class's squared distance, which is how unlabelled examples say that a class is common.

    Args:
        problem: The width of the features, and whether tasks share their classes.
        shrinkage: The starting weight of the identity against the summed scatter.
        temperature: The starting factor on the logits.
        cosine: Put every mean equally far from the centre of the means, so that only its direction counts.
            With few shots, how far out a mean lies is mostly noise.
    """

    def __init__(
        self,
        problem: Problem,
        shrinkage: PositiveFloat = 1.0,
        temperature: PositiveFloat = 1.0,
        cosine: bool = False,
    ) -> None:
        problem.require_classes("gaussian")
        self._cosine, self._shared = cosine, problem.outputs is not None
        self.hyperparameters = {
            "weights": EXAMPLE_WEIGHTS,
            "gates": Hyperparameter(torch.ones(problem.features)),
            "shrinkage": Hyperparameter(shrinkage, reach=5.0),
            "temperature": Hyperparameter(temperature),
        }
        if problem.outputs is not None:
            centres = torch.zeros(problem.outputs, problem.features)
            self.hyperparameters["prior"] = Hyperparameter(centres, positive=False, reach=0.0)
            self.hyperparameters["prior_count"] = Hyperparameter(1.0)

    def fit(self, support: Examples, psi: Psi) -> Predictor:
        classes = _Classes.of(support, psi)
        directions = classes.whitened(classes.spokes)
        slopes, bias = self._scores(
            (directions * classes.spokes).sum(2)[:, None], classes.counts[:, None], psi
        )
        weight = directions.mT * slopes
        bias = (bias - classes.centre @ weight)[:, 0]
        if "offsets" in psi:
            bias = bias + psi["temperature"][:, None] * psi["offsets"]
        dtype = support.inputs.dtype
        return linear((weight * psi["gates"][..., None]).to(dtype), bias.to(dtype))

    def leave_one_out(self, support: Examples, psi: Psi) -> Tensor:
        """Leaving an example out moves the means along its residual r, and takes a multiple of r rᵀ off S.

        By Sherman and Morrison the metric P then gains a multiple of P r rᵀ P, so that all that is needed
        are the products under P of the example, its residual and the means.
        """
        classes, size = _Classes.of(support, psi), support.mask.shape[1]
        shares, residuals = classes.shares[:, :size], classes.residuals[:, :size]
        member, weight = precise(support.dense_targets()), shares.sum(2, keepdim=True)
        count = member @ classes.counts[..., None]
        has_others = count - weight > _LEAST_COUNT
        step = has_others * weight / (count - weight).where(has_others, 1)

        # Without the example, spoke k is u_k + pull_k r, and the example lies at v + push r from the centre.
        push = step / (classes.counts > _LEAST_COUNT).sum(1).clamp_min(1)[:, None, None]
        pull = push - step * member
        v = residuals + member @ classes.spokes
        p_u, p_r = classes.whitened(classes.spokes), classes.whitened(residuals)
        r_r, v_r = (residuals * p_r).sum(2, keepdim=True), (v * p_r).sum(2, keepdim=True)
        u_r, u_u = residuals @ p_u.mT, (classes.spokes * p_u).sum(2)[:, None]
        spoke_r, example_r = u_r + pull * r_r, v_r + push * r_r
        gain = step * count / (classes.shrinkage[:, None, None] - step * count * r_r)

        products = v @ p_u.mT + push * u_r + pull * example_r + gain * example_r * spoke_r
        squared_lengths = u_u + pull * (u_r + spoke_r) + gain * spoke_r.square()
        slopes, bias = self._scores(squared_lengths, classes.counts[:, None] - shares, psi)
        return (slopes * products + bias).to(support.inputs.dtype)

    def _scores(self, squared_lengths: Tensor, counts: Tensor, psi: Psi) -> tuple[Tensor, Tensor]:
        """The factor on a query's product with each spoke, and each bias. All tensors are (B, N, K)."""
        seen, temperature = counts > _LEAST_COUNT, psi["temperature"][:, None, None]
        slopes, bias = 2 * temperature * seen, -temperature * squared_lengths
        if self._cosine:
            lengths = squared_lengths.clamp_min(1e-12).sqrt()
            usual = (lengths * seen).sum(2, keepdim=True) / seen.sum(2, keepdim=True).clamp_min(1)
            slopes, bias = slopes * usual / lengths, torch.zeros_like(bias)
        if self._shared:
            bias = bias + counts.where(seen, 1).log()
        return slopes, bias.where(seen, ABSENT)


@dataclass(frozen=True)
class _Classes:
    """A support's gated statistics. Any prior's copies follow the examples as K more rows.

    Attributes:
        shares: (B, N, K) each row's weight in each class.
        counts: (B, K) each class's weight.
        centre: (B, 1, d) the mean of the means of the classes that are present.
        spokes: (B, K, d) each mean less the centre.
        residuals: (B, N, d) each row less its class's mean.
        shrinkage: (B,) the weight of the identity.
    """

    shares: Tensor
    counts: Tensor
    centre: Tensor
    spokes: Tensor
    residuals: Tensor
    shrinkage: Tensor

    @classmethod
    def of(cls, support: Examples, psi: Psi) -> Self:
        rows, member = precise(support.inputs), precise(support.dense_targets())
        weights = support.mask * psi["weights"]
        if "prior" in psi:
            ways = support.outputs
            identity = torch.eye(ways, dtype=rows.dtype, device=rows.device).expand(len(rows), -1, -1)
            rows, member = torch.cat([rows, precise(psi["prior"])], 1), torch.cat([member, identity], 1)
            weights = torch.cat([weights, psi["prior_count"][:, None].expand(-1, ways)], 1)
        rows, shares = rows * psi["gates"][:, None], member * weights[..., None]
        counts = shares.sum(1)
        seen = counts[..., None] > _LEAST_COUNT
        means = shares.mT @ rows / counts[..., None].where(seen, 1)
        centre = means.sum(1, keepdim=True) / seen.sum(1, keepdim=True).clamp_min(1)
        return cls(shares, counts, centre, means - centre, rows - member @ means, precise(psi["shrinkage"]))

    def whitened(self, vectors: Tensor) -> Tensor:
        """(B, M, d) vectors times (I + S / shrinkage)⁻¹, which is what a ridge fit to them leaves over."""
        count, width = vectors.shape[1:]
        if count > width:  # the matrix itself is then the smaller thing to solve for
            identity = torch.eye(width, dtype=vectors.dtype, device=vectors.device)
            return vectors @ self.whitened(identity.expand(len(vectors), -1, -1))
        targets = self.residuals @ vectors.mT
        return vectors - solve_ridge(self.residuals, targets, self.shares.sum(2), self.shrinkage).mT
