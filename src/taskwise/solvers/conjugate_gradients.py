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

    A task stops on its own, so its answer does not depend on the batch. One that meets a direction
    without positive curvature keeps the iterate that it has.
    """
    solution, residual, direction = torch.zeros_like(right), right, right
    size = inner(right, right)
    goal = size * tolerance**2
    active = size > goal
    for _ in range(iterations):
        if not bool(active.any()):
            break
        image = multiply(direction)
        curvature = inner(direction, image)
        active = active & (curvature > 0)
        step = (size / curvature).where(active, 0)
        solution = torch.addcmul(solution, step, direction)
        residual = torch.addcmul(residual, step, image, value=-1)
        size, previous = inner(residual, residual), size
        active = active & (size > goal)
        direction = torch.addcmul(residual, (size / previous).where(active, 0), direction)
    return solution
