"""Conditioning a Gaussian process on noisy observations, exactly or approximately.

*Anchors* are the inducing points of the sparse approximation. Here they are some of the observations.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import final

import torch
from torch import Tensor


class Posterior:
    """B processes, each conditioned on N residuals r whose covariance is C, and held at M anchors.

    A new point whose covariances with the anchors are k has the mean kᵀ coefficients, and its variance
    falls by ‖kᵀ reduction‖². Padding has zeros in both, so more zeros may be appended at will.

    Attributes:
        coefficients: (B, M).
        reduction: (B, M, M).
        solved: (B, N) C⁻¹ r. Divided by `precisions`, it gives each residual's leave-one-out error.
        precisions: (B, N) the diagonal of C⁻¹, which is one over the variance of that error.
    """

    coefficients: Tensor
    reduction: Tensor
    solved: Tensor
    precisions: Tensor

    def narrowed(self, vectors: Tensor) -> Tensor:
        """(B, M, R): a low-rank `reduction`, which is exact for any k in the span of (B, M, R) vectors.

        For any other k it leaves the variance too large, and never too small.
        """
        return self.reduction @ _orthonormal(self.reduction.mT @ vectors)


@final
class Exact(Posterior):
    """The posterior in which every observation is an anchor. It inverts C only if that is asked for.

    Args:
        covariance: (B, N, N) the process's covariance between the observations.
        noise: (B, N) the variance of each observation's noise.
        residuals: (B, N) the observations less the process's mean.
        mask: (B, N) true where there is an observation.
    """

    def __init__(self, covariance: Tensor, noise: Tensor, residuals: Tensor, mask: Tensor) -> None:
        self._factor, self._mask = _factor(_system(covariance, noise, mask)), mask[..., None]
        self.solved = self.coefficients = self._unwhitened(self._whitened(residuals[..., None]))[..., 0]

    @cached_property
    def reduction(self) -> Tensor:  # type: ignore[override]
        return _inverse(self._factor).mT * self._mask

    @cached_property
    def precisions(self) -> Tensor:  # type: ignore[override]
        return _squared_lengths(self.reduction).where(self._mask[..., 0], 1)

    def narrowed(self, vectors: Tensor) -> Tensor:
        return self._unwhitened(_orthonormal(self._whitened(vectors)))

    def _whitened(self, vectors: Tensor) -> Tensor:
        return torch.linalg.solve_triangular(self._factor, vectors.where(self._mask, 0), upper=False)

    def _unwhitened(self, vectors: Tensor) -> Tensor:
        return torch.linalg.solve_triangular(self._factor.mT, vectors, upper=True) * self._mask


@dataclass
class _Sparse(Posterior):
    coefficients: Tensor
    reduction: Tensor
    solved: Tensor
    precisions: Tensor


def condition_in_turn(
    covariance: Tensor, noise: Tensor, residuals: Tensor, mask: Tensor, given: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Condition on the first k observations, for S values of k at once, with one Cholesky factor L.

    The residuals are L z for independent standard normal z, and the first k residuals fix the first k of z.

    Args:
        covariance: As for `Exact`, as are `noise`, `residuals` and `mask`.
        given: (N, S) 1 for the observations that are conditioned on, and 0 for the rest.

    Returns:
        The (B, N, S) means and variances of the residuals, and the (B, 1, S) sums of the given z².
    """
    factor = _factor(_system(covariance, noise, mask))
    shocks = torch.linalg.solve_triangular(factor, residuals.where(mask, 0)[..., None], upper=False)
    return factor @ (shocks * given), (factor * factor) @ (1 - given), shocks.square().mT @ given


def condition_through_anchors(
    cross: Tensor, anchors: Tensor, variances: Tensor, noise: Tensor, residuals: Tensor, mask: Tensor
) -> Posterior:
    """Snelson and Ghahramani's FITC posterior, in O(N M²) time. Every observation counts.

    The part of an observation that the anchors cannot explain is treated as more noise. So a task whose
    observations are all anchors gets the exact posterior.

    Args:
        cross: (B, N, M) the covariance between the observations and the anchors.
        anchors: (B, M) which observations are the anchors. Any that the mask rules out are padding.
        variances: (B, N) the process's variance at each observation.
        noise: As for `Exact`, as are `residuals` and `mask`.
    """
    count, present = anchors.shape[1], mask.gather(1, anchors)
    among = cross.gather(1, anchors[..., None].expand(-1, -1, count)) * (
        present[..., None] & present[:, None]
    )
    jitter = _jitter(among)
    nugget = (jitter * variances.gather(1, anchors)).where(present, 1).diag_embed()
    back = _inverse(_factor(among + nugget)).mT * present[..., None]
    basis = cross @ back  # the process is now basis @ w, with w standard normal
    precision = mask / (noise + (variances - _squared_lengths(basis)).clamp_min(0))
    identity = torch.eye(count, dtype=basis.dtype, device=basis.device)
    information = identity + basis.mT @ (basis * precision[..., None])
    root = _inverse(_factor(information))  # w's covariance is rootᵀ root
    residuals = residuals.where(mask, 0)
    weights = root.mT @ (root @ (basis.mT @ (precision * residuals)[..., None]))
    learned = torch.linalg.cholesky((1 + jitter) * identity - root.mT @ root)
    return _Sparse(
        coefficients=(back @ weights)[..., 0],
        reduction=back @ learned,
        solved=precision * (residuals - (basis @ weights)[..., 0]),
        precisions=(precision - precision.square() * _squared_lengths(basis @ root.mT)).where(mask, 1),
    )


def _jitter(matrix: Tensor) -> float:
    """The share of its diagonal to add to a covariance, so that rounding leaves it positive definite.

    Rounding errors move the eigenvalues of an M x M matrix by up to M times the precision of its type.
    """
    return max(1e-8, matrix.shape[-1] * torch.finfo(matrix.dtype).eps)


def _squared_lengths(rows: Tensor) -> Tensor:
    """Each row's squared norm. It avoids a (B, N, M) matrix of squares, which can take 200 MB."""
    return torch.einsum("bnm,bnm->bn", rows, rows)


@torch.no_grad()
def leading_directions(covariance: Tensor, present: Tensor, rank: int) -> Tensor:
    """(B, M, rank): roughly the directions in which the anchors vary the most.

    They come from one step of subspace iteration, which starts from cosines. With at most `rank` anchors
    they span every direction.

    Args:
        covariance: (B, M, M) the process's covariance between the anchors.
        present: (B, M) true for the anchors that are not padding.
        rank: How many directions to give.
    """
    angles = math.pi * (present.cumsum(1) - 0.5) / present.sum(1, keepdim=True).clamp_min(1)
    cosines = (angles[..., None] * torch.arange(rank, device=angles.device)).cos().to(covariance.dtype)
    start = covariance @ (cosines * present[..., None])
    return covariance @ (start * present[..., None]) + _jitter(covariance) * cosines


def _orthonormal(vectors: Tensor) -> Tensor:
    return torch.linalg.qr(vectors.detach()).Q


def _system(covariance: Tensor, noise: Tensor, mask: Tensor) -> Tensor:
    """The covariance of the noisy observations. Padding gets variance 1 and is independent of the rest."""
    system = covariance.where(mask[:, :, None] & mask[:, None], 0)
    system.diagonal(dim1=1, dim2=2).add_(noise.where(mask, 1))
    return system


def _factor(matrix: Tensor) -> Tensor:
    """The Cholesky factor. A matrix that is not finite gives NaN, which callers report."""
    return torch.linalg.cholesky_ex(matrix, upper=True).L.mT  # LAPACK finds the upper triangle sooner


def _inverse(factor: Tensor) -> Tensor:
    identity = torch.eye(factor.shape[-1], dtype=factor.dtype, device=factor.device)
    return torch.linalg.solve_triangular(factor, identity, upper=False, left=False)
