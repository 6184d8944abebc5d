"""Diverse: spread the tasks' heads over all directions (our reading of Shu, section 5.3 (iii))."""

from typing import final

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from taskwise.errors import TaskwiseError
from taskwise.solvers.diversity import clipped

_REFRESH = 8  # steps between eigendecompositions; the memory turns over far more slowly


@final
class Diverse(nn.Module):
    """Rewards `weight · σ_d(PᵀP / T)`, where P holds the current head and a memory of T recent ones.

    As printed, P is one batch's heads. With fewer tasks than features σ_d and its gradient are then 0,
    and with more the objective is unbounded below. Here the memory is detached and at least as long as
    the features are wide, and heads count only up to the norm `bound` (the M of Shu's equation 10).
    To first order a new head w raises σ_d by (vᵀw)² / T, where v is the memory's weakest direction, and
    that is the reward.

    Args:
        weight: The paper's λ₃.
        memory: T. By default twice the number of features.
    """

    heads: Tensor
    direction: Tensor
    seen: Tensor

    def __init__(
        self,
        features: int,
        weight: NonNegativeFloat = 10.0,
        memory: PositiveInt | None = None,
        bound: PositiveFloat = 10.0,
    ) -> None:
        super().__init__()
        memory = memory or 2 * features
        if memory < features:
            raise TaskwiseError(
                f"With a memory of {memory} heads and {features} features the smallest singular value is "
                f"always 0. Set regularizers.diverse.memory to at least {features}."
            )
        self.weight, self.bound = weight, bound
        self.register_buffer("heads", torch.zeros(memory, features))
        self.register_buffer("direction", torch.zeros(features))
        self.register_buffer("seen", torch.zeros((), dtype=torch.long))

    def setting(self, tasks: int) -> Tensor:
        """(tasks, d + 1): √(weight / T) · v, which is 0 until the memory has full rank, and the bound."""
        scaled = self.direction * (self.weight / self.heads.shape[-2]) ** 0.5
        rows = nn.functional.pad(scaled, (0, 1), value=self.bound).view(-1, scaled.shape[-1] + 1)
        return rows.repeat_interleave(tasks // len(rows), 0)

    @torch.no_grad()
    def remember(self, heads: Tensor) -> None:
        """Add one step's (B, d, K) heads. A stacked copy takes one block of them for each run."""
        *runs, size, features = self.heads.shape
        new = clipped(heads.mT.reshape(*runs, -1, features), self.bound, -1)
        self.heads = torch.cat([self.heads, new], -2)[..., -size:, :].contiguous()
        self.seen += 1
        steps = int(self.seen.max())
        if steps * new.shape[-2] >= features and steps % _REFRESH == 0:
            finite = self.heads.nan_to_num(0, 0, 0).cpu().double()  # a diverged run must not stop its stack
            self.direction = torch.linalg.eigh(finite.mT @ finite).eigenvectors[..., 0].to(self.direction)
