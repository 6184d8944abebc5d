"""The Crammer-Singer dual, by safeguarded active-set steps, with an implicit gradient.

    minimise ½ tr(Aᵀ(G + I)A) − ⟨Y, A⟩   subject to   A ≤ bounds,  each row of A sums to 0.

With W = SᵀU and G = SSᵀ, this is the dual of the smooth, strongly convex problem

    φ(U) = ½ ‖W‖² + max over feasible A of [⟨A, Y − SW⟩ − ½ ‖A‖²],

whose inner maximiser is the projection of Y − GU onto the feasible set, row by row. Newton's step on φ
solves the dual with the projection's active set held fixed. Reading the active set off a projection
leaves every row a free variable, and backtracking on φ rules out cycles. The method ends, exactly, as
soon as it has the right set, and a few cheap sweeps of ADMM nearly always find that set first.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from taskwise.compute.devices import precise
from taskwise.solvers.conjugate_gradients import conjugate_gradients
from taskwise.solvers.implicit import implicit
from taskwise.solvers.line_search import backtrack

Projection = Callable[[Tensor], tuple[Tensor, Tensor]]
"""Maps a point to the nearest feasible A, and to that A's slack under its bounds."""

MOST_INVERTED = 8_000_000
"""The most numbers that a batch's inverses may hold. Beyond it, steps are found without them."""


def _equality_solver(hessian: Tensor, free: Tensor) -> Callable[[Tensor], Tensor]:
    """Return a solver of the dual with its active set held fixed.

    It maps R to the D that has (H D)_ik + ν_i = R_ik at the free entries and 0 at the others, where the
    Lagrange multiplier ν_i makes row i of D sum to 0.
    """
    fits = len(free) * free.shape[2] * int(free.sum(1).max()) ** 2 <= MOST_INVERTED
    return (_by_inverses if fits else _by_products)(hessian, free)


def _by_products(hessian: Tensor, free: Tensor) -> Callable[[Tensor], Tensor]:
    """Solve by conjugate gradients among the D that meet the constraints. This needs no memory beyond H."""
    shares = free / free.sum(2, keepdim=True).clamp_min(1)

    def feasible(point: Tensor) -> Tensor:
        return free * (point - (shares * point).sum(2, keepdim=True))

    def solve(right: Tensor) -> Tensor:
        # Near the solution R is almost all ν, and projecting it once leaves rounding that is not feasible.
        return conjugate_gradients(lambda d: feasible(hessian @ d), feasible(feasible(right)), 1e-7, 1000)

    return solve


def _by_inverses(hessian: Tensor, free: Tensor) -> Callable[[Tensor], Tensor]:
    """Invert H on each class's free examples, and find ν, which couples them, from a Schur complement."""
    tasks, size, _ = free.shape
    kept, rows = free.mT.topk(max(1, int(free.sum(1).max())), sorted=False)  # (B, K, the most that are free)
    pairs = kept[..., :, None] * kept[..., None, :]
    places = (size * rows[..., :, None] + rows[..., None, :]).flatten(1)
    blocks = hessian.flatten(1).gather(1, places).view_as(pairs).mul_(pairs)
    # Beside huge features the identity in H is lost to rounding, so the diagonal also grows by that error.
    blocks.diagonal(dim1=2, dim2=3).add_(1 - kept).mul_(1 + 4 * size * torch.finfo(free.dtype).eps)
    inverses = torch.cholesky_inverse(torch.linalg.cholesky_ex(blocks).L) * pairs
    schur = torch.diag_embed(1 - free.amax(2))  # padding has no free variable
    schur.view(tasks, -1).scatter_add_(1, places, inverses.flatten(1))
    factor = torch.linalg.cholesky_ex(schur).L

    def by_class(right: Tensor) -> Tensor:
        solved = inverses @ right.mT.gather(2, rows)[..., None]
        return torch.zeros_like(right.mT).scatter_(2, rows, solved[..., 0]).mT

    def solve(right: Tensor) -> Tensor:
        return by_class(right - torch.cholesky_solve(by_class(right).sum(2, keepdim=True), factor))

    return solve


def _projection(bounds: Tensor, usable: Tensor) -> Projection:
    """Return the projection onto the feasible set. A row's slack lies on a simplex, so it takes one sort."""
    cost, base = bounds.sum(2, keepdim=True), bounds.masked_fill(~usable, -1e30)
    ranks = torch.arange(1, bounds.shape[2] + 1, dtype=bounds.dtype, device=bounds.device)

    def project(point: Tensor) -> tuple[Tensor, Tensor]:
        wanted = base - point
        level = wanted.sort(2, descending=True).values.cumsum_(2).sub_(cost).div_(ranks).amax(2, keepdim=True)
        slack = wanted.sub_(level).clamp_min_(0).mul_(usable)
        return bounds - slack, slack

    return project


def _admm_start(
    hessian: Tensor, centred: Tensor, start: Tensor, project: Projection
) -> tuple[Tensor, Tensor]:
    """Approximate A and its slack by a few sweeps of over-relaxed ADMM, to guess the active set.

    The step ρ is the geometric mean of a typical large eigenvalue of H and a typical small one.
    """
    identity = torch.eye(hessian.shape[1], dtype=hessian.dtype, device=hessian.device)
    diagonal = (hessian.diagonal(dim1=1, dim2=2) * centred.square().sum(2)).sum(1)
    rho = (diagonal / (centred * start).sum((1, 2))).sqrt().nan_to_num(1.0, 1.0)[:, None, None]
    inverse = torch.cholesky_solve(identity, torch.linalg.cholesky_ex(hessian + rho * identity).L)
    fixed, inverse, point = inverse @ centred, rho * inverse, start
    for _ in range(min(hessian.shape[1] // 5 + 2, 60)):
        a = project(point)[0]
        point = torch.add(point, torch.baddbmm(fixed - a, inverse, torch.lerp(point, a, 2)), alpha=1.7)
    return project(point)


def solve_svm(
    gram: Tensor,
    targets: Tensor,
    cost: Tensor,
    classes: Tensor,
    tolerance: float = 1e-9,
    iterations: int = 200,
) -> tuple[Tensor, Tensor]:
    """The dual solution A (B, N, K), and for each task whether it converged.

    Shapes: gram (B, N, N), one-hot targets (B, N, K), cost (B, N) with 0 on padding, classes (B, K).
    Converged means that A is within `tolerance` of the projection of Y − GA, which is the KKT condition,
    or as close as rounding in GA allows, provided that this leaves A about six digits.
    """
    dtype = gram.dtype
    gram, y, cost = precise(gram), precise(targets), precise(cost)[..., None]
    bounds, usable = cost * y, classes[:, None] & (cost > 0)
    hessian = gram + torch.eye(gram.shape[1], dtype=gram.dtype, device=gram.device)

    with torch.no_grad():
        # Without the bounds this is ridge regression on centred labels. With one shot they seldom bind.
        centred = (y - 1 / classes.sum(1, dtype=y.dtype)[:, None, None]) * usable
        factor, failed = torch.linalg.cholesky_ex(hessian)
        u = torch.cholesky_solve(centred, factor)
    if bool((converged := (u <= bounds).all((1, 2)) & (failed == 0)).all()):
        residual = torch.baddbmm(bounds, hessian, u, beta=0)  # up to a constant; the costs' gradient is 0
        return implicit(u, residual, lambda right: torch.cholesky_solve(right, factor)).to(dtype), converged

    with torch.no_grad():
        project, eps = _projection(bounds, usable), torch.finfo(y.dtype).eps
        goal = (64 * eps * (gram.abs() @ cost).amax((1, 2))).clamp_min(tolerance)

        def objective(u: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
            scores = gram @ u
            a, slack = project(y - scores)
            return (0.5 * u * scores + a * (y - scores - 0.5 * a)).sum((1, 2)), (a, slack)

        a, slack = _admm_start(hessian, centred, u, project)
        value = objective(u)[0]  # the step from the guess must improve on the ridge solution
        for _ in range(iterations):
            free = (slack > 0).to(slack.dtype)
            solve = _equality_solver(hessian, free)
            newton = a + solve(y - hessian @ a)
            u, value, (a, slack) = backtrack(objective, u, newton - u, value)
            six_digits = 100 * eps**0.5 * u.abs().amax((1, 2)) + 64 * eps
            converged = (a - u).abs().amax((1, 2)) <= goal.minimum(six_digits)
            if bool(converged.all()):
                break

    if torch.is_grad_enabled():
        # As the bounds move, the bound entries follow, and the free ones keep each row's sum at 0.
        moved = (bounds - bounds.detach()) * (1 - free)
        u = u + moved - free * (moved.sum(2, keepdim=True) / free.sum(2, keepdim=True).clamp_min(1))
        u = implicit(u, hessian @ u - y, solve)
    return u.to(dtype), converged
