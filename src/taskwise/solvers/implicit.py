"""Gradients of a solution from its optimality condition, without the solver's iterations."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


class _Correction(torch.autograd.Function):
    """Has the value 0, and passes a gradient g back to the residual as −H⁻¹ g."""

    @staticmethod
    def forward(ctx: Any, residual: Tensor, solve: Callable[[Tensor], Tensor]) -> Tensor:
        ctx.solve = solve
        return torch.zeros_like(residual)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return -ctx.solve(gradient), None


def implicit(solution: Tensor, residual: Tensor, solve: Callable[[Tensor], Tensor]) -> Tensor:
    """`solution`, with the derivative −H⁻¹ ∂residual/∂θ that the implicit function theorem gives it.

    Args:
        solution: Where the residual vanishes, found without a graph.
        residual: The inner objective's gradient there, as a differentiable function of everything else.
        solve: Multiplies by H⁻¹, the inverse of the objective's Hessian at the solution.
    """
    return solution + _Correction.apply(residual, solve)
