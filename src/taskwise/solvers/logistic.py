"""Penalised multinomial logistic regression by Newton's method, with an implicit gradient."""

from collections.abc import Callable

import torch
from torch import Tensor

from taskwise.compute.devices import precise
from taskwise.solvers.conjugate_gradients import conjugate_gradients, inner
from taskwise.solvers.implicit import implicit
from taskwise.solvers.line_search import backtrack


def solve_logistic(
    features: Tensor,
    targets: Tensor,
    offsets: Tensor,
    weights: Tensor,
    penalty: Tensor,
    tolerance: float = 1e-8,
    iterations: int = 100,
) -> tuple[Tensor, Tensor]:
    """Minimise Σ_i weights_i CE(offsets_i + Wᵀ features_i, targets_i) + penalty ‖W‖² over W.

    Shapes: features (B, N, d), one-hot targets and offsets (B, N, K), weights (B, N), penalty (B,).
    Returns W (B, d, K), and for each task whether its gradient fell to `tolerance` times the first.
    """
    x, y, offsets = precise(features), precise(targets), precise(offsets)
    weights, penalty = precise(weights)[..., None], precise(penalty)[:, None, None]
    tolerance = max(tolerance, 100 * torch.finfo(x.dtype).eps)
    most_cg_steps = 2 * min(x.shape[1:]) * y.shape[2] + 10

    def objective(w: Tensor) -> tuple[Tensor, Tensor]:
        log_p = torch.baddbmm(offsets, x, w).log_softmax(2)
        return (penalty * inner(w, w) - inner(weights * y, log_p)).flatten(), log_p.exp()

    def gradient(w: Tensor, p: Tensor) -> Tensor:
        return torch.baddbmm(2 * penalty * w, x.mT, weights * (p - y))

    def hessian(p: Tensor) -> Callable[[Tensor], Tensor]:
        scaled = weights * p

        def multiply(v: Tensor) -> Tensor:
            change = x @ v
            return torch.baddbmm(2 * penalty * v, x.mT, scaled * (change - (p * change).sum(2, keepdim=True)))

        return multiply

    with torch.no_grad():
        w = x.new_zeros(len(x), x.shape[2], y.shape[2])
        value, p = objective(w)
        slope = gradient(w, p)
        # If the examples' gradients cancel at the start, a tolerance relative to their sum is out of reach.
        noise = (100 * torch.finfo(x.dtype).eps) ** 2 * inner(weights * x, weights * x)
        goal = torch.maximum(tolerance**2 * inner(slope, slope), noise)
        for _ in range(iterations):
            unfinished = inner(slope, slope) > goal
            if not bool(unfinished.any()):
                break
            step = conjugate_gradients(hessian(p), -slope * unfinished, 1e-2, most_cg_steps)
            w, value, p = backtrack(objective, w, step, value)
            slope = gradient(w, p)
        converged = (inner(slope, slope) <= goal).flatten()
    if torch.is_grad_enabled():
        residual = gradient(w, objective(w)[1])
        w = implicit(w, residual, lambda v: conjugate_gradients(hessian(p), v, tolerance, most_cg_steps))
    return w.to(features.dtype), converged
