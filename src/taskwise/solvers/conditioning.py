"""Conditioning a Gaussian process on noisy observations, exactly or approximately.

*Anchors* are the inducing points of the sparse approximation. Here they are some of the observations.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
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


def condition(covariance: Tensor, noise: Tensor, residuals: Tensor, mask: Tensor) -> Posterior:
    """The exact posterior, in which every observation is an anchor.

    Args:
        covariance: (B, N, N) the process's covariance between the observations.
        noise: (B, N) the variance of each observation's noise.
        residuals: (B, N) the observations less the process's mean.
        mask: (B, N) true where there is an observation.
    """
    whitening = _inverse_factor(_system(covariance, noise, mask))
    reduction = whitening.mT * mask[:, :, None]
    solved = (reduction @ (whitening @ residuals.where(mask, 0)[..., None]))[..., 0]
    return Posterior(solved, reduction, solved, torch.linalg.vector_norm(whitening, dim=1).square())


def condition_in_turn(
    covariance: Tensor, noise: Tensor, residuals: Tensor, mask: Tensor, given: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Condition on the first k observations, for S values of k at once, with one Cholesky factor L.

    The residuals are L z for independent standard normal z, and the first k residuals fix the first k of z.

    Args:
        covariance: As for `condition`, as are `noise`, `residuals` and `mask`.
        given: (N, S) 1 for the observations that are conditioned on, and 0 for the rest.

    Returns:
        The (B, N, S) means and variances of the residuals, and the (B, 1, S) sums of the given z².
    """
    factor = torch.linalg.cholesky_ex(_system(covariance, noise, mask)).L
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
        noise: As for `condition`, as are `residuals` and `mask`.
    """
    count, present = anchors.shape[1], mask.gather(1, anchors)
    among = cross.gather(1, anchors[..., None].expand(-1, -1, count)) * (
        present[..., None] & present[:, None]
    )
    jitter = _jitter(among)
    whitening = _inverse_factor(
        among + (jitter * variances.gather(1, anchors)).where(present, 1).diag_embed()
    )
    back = whitening.mT * present[..., None]
    basis = cross @ back  # the process is now basis @ w, with w standard normal
    precision = mask / (noise + (variances - _squared_lengths(basis)).clamp_min(0))
    identity = torch.eye(count, dtype=basis.dtype, device=basis.device)
    root = _inverse_factor(
        identity + basis.mT @ (basis * precision[..., None])
    )  # w's covariance is rootᵀ root
    residuals = residuals.where(mask, 0)
    weights = root.mT @ (root @ (basis.mT @ (precision * residuals)[..., None]))
    learned = torch.linalg.cholesky((1 + jitter) * identity - root.mT @ root)
    return Posterior(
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


def narrowed(reduction: Tensor, covariance: Tensor, present: Tensor, rank: int) -> Tensor:
    """(B, M, rank): a low-rank `reduction`, in the directions that reduce the anchors' variance the most.

    Dropping directions can only leave a variance too large. With at most `rank` anchors none is dropped.
    The directions come from one step of subspace iteration, which starts from cosines.

    Args:
        reduction: As in `Posterior`.
        covariance: (B, M, M) the process's covariance between the anchors.
        present: (B, M) true for the anchors that are not padding.
        rank: How many directions to keep.
    """
    with torch.no_grad():
        angles = math.pi * (present.cumsum(1) - 0.5) / present.sum(1, keepdim=True).clamp_min(1)
        cosines = (angles[..., None] * torch.arange(rank, device=angles.device)).cos().to(reduction.dtype)
        start = covariance @ (cosines * present[..., None])
        start = (covariance @ (start * present[..., None])) + _jitter(covariance) * cosines
        directions = torch.linalg.qr(reduction.mT @ start).Q
    return reduction @ directions


def _system(covariance: Tensor, noise: Tensor, mask: Tensor) -> Tensor:
    """The covariance of the noisy observations. Padding gets variance 1 and is independent of the rest."""
    system = covariance.where(mask[:, :, None] & mask[:, None], 0)
    system.diagonal(dim1=1, dim2=2).add_(noise.where(mask, 1))
    return system


def _inverse_factor(matrix: Tensor) -> Tensor:
    """L⁻¹, where L Lᵀ is the matrix. A matrix that is not finite gives NaN, which callers report."""
    identity = torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)
    return torch.linalg.solve_triangular(torch.linalg.cholesky_ex(matrix).L, identity, upper=False)
