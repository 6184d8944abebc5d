"""Weighted ridge regression and its leave-one-out predictions, in closed form."""

import torch
from torch import Tensor

from taskwise.compute.devices import precise


def _system(features: Tensor, weights: Tensor, penalty: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the rows X scaled by √weight, those roots, and the Cholesky factor of the normal equations.

    The factor is that of X Xᵀ + λI (the dual form) or of Xᵀ X + λI (the primal), whichever is smaller.
    """
    present = weights > 0  # the inner `where` keeps the root's gradient finite on padding
    roots = (precise(weights).where(present, 1).sqrt() * present)[..., None]
    rows = precise(features) * roots
    gram = rows @ rows.mT if rows.shape[1] <= rows.shape[2] else rows.mT @ rows
    # A penalty below the Gram matrix's rounding error would not make it positive definite.
    noise = 16 * torch.finfo(gram.dtype).eps * gram.detach().diagonal(dim1=1, dim2=2).sum(1)
    penalty = torch.maximum(precise(penalty), noise + torch.finfo(gram.dtype).tiny ** 0.5)[:, None, None]
    identity = torch.eye(gram.shape[1], dtype=gram.dtype, device=gram.device)
    return rows, roots, torch.linalg.cholesky_ex(gram + penalty * identity).L


def solve_ridge(features: Tensor, targets: Tensor, weights: Tensor, penalty: Tensor) -> Tensor:
    """The (B, d, K) minimiser W of Σ_i weights_i ‖targets_i − Wᵀ features_i‖² + penalty ‖W‖².

    Shapes: features (B, N, d), targets (B, N, K), weights (B, N), penalty (B,).
    """
    rows, roots, factor = _system(features, weights, penalty)
    scaled = precise(targets) * roots
    if rows.shape[1] <= rows.shape[2]:
        return (rows.mT @ torch.cholesky_solve(scaled, factor)).to(features.dtype)
    return torch.cholesky_solve(rows.mT @ scaled, factor).to(features.dtype)


def held_out_residuals(features: Tensor, targets: Tensor, weights: Tensor, penalty: Tensor) -> Tensor:
    """(B, N, K): each example's residual under the fit to all the others, r_j / (1 − H_jj)."""
    rows, roots, factor = _system(features, weights, penalty)
    scaled = precise(targets) * roots
    if rows.shape[1] <= rows.shape[2]:
        # r = λ A y and 1 − H = λ A with A = (G + λI)⁻¹: the ratio needs no subtraction of near-equals.
        identity = torch.eye(rows.shape[1], dtype=rows.dtype, device=rows.device)
        inverse = torch.cholesky_solve(identity, factor)
        residuals = inverse @ scaled / inverse.diagonal(dim1=1, dim2=2)[..., None]
    else:
        solved = torch.cholesky_solve(rows.mT, factor)
        slack = 1 - (rows * solved.mT).sum(2, keepdim=True)
        residuals = (scaled - rows @ (solved @ scaled)) / slack.clamp_min(torch.finfo(rows.dtype).eps)
    return (residuals / roots.where(roots > 0, 1)).to(features.dtype)
