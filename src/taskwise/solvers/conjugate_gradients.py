"""Conjugate gradients for a batch of symmetric systems."""

from collections.abc import Callable

import torch
from torch import Tensor


def inner(a: Tensor, b: Tensor) -> Tensor:
    """Each task's inner product, shaped to broadcast against the operands."""
    return (a * b).sum(tuple(range(1, a.ndim)), keepdim=True)


def conjugate_gradients(
    multiply: Callable[[Tensor], Tensor], right: Tensor, tolerance: float, iterations: int
) -> Tensor:
    """Solve `multiply(x) = right` for each task, to a relative residual of `tolerance`.

    Each task stops when it has converged, so its answer does not depend on the rest of the batch. A task that
    meets a direction without positive curvature stops at its current iterate.
    """
    solution, residual, direction = torch.zeros_like(right), right, right
    square = inner(right, right)
    goal = square * tolerance**2
    active = square > goal
    for _ in range(iterations):
        if not bool(active.any()):
            break
        image = multiply(direction)
        curvature = inner(direction, image)
        active = active & (curvature > 0)
        step = (square / curvature).where(active, 0)
        solution = torch.addcmul(solution, step, direction)
        residual = torch.addcmul(residual, step, image, value=-1)
        square, previous = inner(residual, residual), square
        active = active & (square > goal)
        direction = torch.addcmul(residual, (square / previous).where(active, 0), direction)
    return solution
