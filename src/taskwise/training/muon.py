"""The Muon optimiser (Jordan et al., 2024).

PyTorch's own Muon is not used because it rejects convolution kernels and needs fast bfloat16.
"""

from typing import final

import torch
from torch import Tensor


def orthogonalised(matrix: Tensor) -> Tensor:
    """Return the matrix with its singular values moved towards 1 by four Newton-Schulz steps.

    After scaling X to unit norm, each step is X ← aX + (bG + cG²)X with G = XXᵀ. A tall matrix is transposed
    first, so that G is the smaller Gram matrix.
    """
    x = matrix.mT if len(matrix) > matrix.shape[1] else matrix
    x = x / (x.norm() + 1e-12)
    for _ in range(4):
        gram = x @ x.mT
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mT if len(matrix) > matrix.shape[1] else x


@final
class Muon(torch.optim.Optimizer):
    """Steps along the orthogonalised Nesterov momentum, with decoupled weight decay."""

    def __init__(self, groups: list[dict], lr: float, weight_decay: float) -> None:
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                    direction = weight.grad.add(momentum.mul_(0.9).add_(weight.grad), alpha=0.9)
                    update = orthogonalised(direction.flatten(1)).reshape(weight.shape)
                    weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=group["lr"])
