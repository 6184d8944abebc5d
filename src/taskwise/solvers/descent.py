"""A few gradient steps for each task, and three ways to differentiate their result.

The steps can be unrolled (second order), their gradients held constant (first order), or their end treated as
a minimum and differentiated implicitly.
"""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from taskwise.solvers.conjugate_gradients import conjugate_gradients
from taskwise.solvers.implicit import implicit

Objective = Callable[[Tensor], Tensor]
"""Maps (B, P) weights to the sum of the B tasks' losses, whose gradient is then each task's own."""

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8


def gradient_of(objective: Objective, weights: Tensor, differentiable: bool) -> Tensor:
    """The objective's gradient. It carries a graph only if `differentiable` is set and autograd is on."""
    differentiable = differentiable and torch.is_grad_enabled()
    with torch.enable_grad():
        point = weights if differentiable and weights.requires_grad else weights.detach().requires_grad_()
        return torch.autograd.grad(objective(point), point, create_graph=differentiable)[0]


def descend(
    gradient: Callable[[Tensor], Tensor],
    start: Tensor,
    rate: Tensor,
    steps: int,
    optimizer: Literal["sgd", "adam"],
) -> Tensor:
    """Take full-batch steps from `start` (B, P), at `rate` (B, 1). Under `no_grad` no graph is kept."""
    weights = start
    mean = square = start.new_zeros(())
    for step in range(1, steps + 1):
        direction = gradient(weights)
        scale = 1.0
        if optimizer == "adam":
            mean = torch.lerp(mean, direction, 1 - _BETA1)
            square = torch.addcmul(square * _BETA2, direction, direction, value=1 - _BETA2)
            correction = (1 - _BETA2**step) ** 0.5
            # Dead units have a zero gradient, where the root's derivative would be infinite.
            root = square.clamp_min(1e-30).sqrt()
            direction, scale = mean / (root + _EPSILON * correction), correction / (1 - _BETA1**step)
        weights = torch.addcmul(weights, rate, direction, value=-scale)
    return weights


def as_stationary(objective: Objective, weights: Tensor, damping: float) -> Tensor:
    """Return `weights` with the implicit gradient of a minimiser, adding `damping` to the Hessian."""
    if not torch.is_grad_enabled():
        return weights
    point = weights.detach().requires_grad_()
    residual = gradient_of(objective, point, differentiable=True)

    def multiply(vector: Tensor) -> Tensor:
        return torch.autograd.grad(residual, point, vector, retain_graph=True)[0] + damping * vector

    tolerance = torch.finfo(weights.dtype).eps ** 0.5
    return implicit(point.detach(), residual, lambda v: conjugate_gradients(multiply, v, tolerance, 100))
