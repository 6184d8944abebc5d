"""Diverse: encourage the tasks' heads to span all directions (our reading of Shu, section 5.3 (iii))."""

from typing import final

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from taskwise.errors import TaskwiseError
from taskwise.solvers.diversity import clipped

_REFRESH_STEPS = 8  # steps between eigendecompositions; the memory changes far more slowly


@final
class Diverse(nn.Module):
    """Rewards `weight · σ_d(PᵀP / T)`, where the rows of P are the current head and T recent ones.

    σ_d is the smallest of the d singular values, so it measures how well the heads cover their weakest
    direction. In the paper, P holds only one batch's heads. With fewer tasks than features, σ_d and its
    gradient are then 0, and with more the objective is unbounded below. So here P comes from a detached
    memory of at least d heads, and each head is clipped to the norm `bound`.

    To first order, a new head w raises σ_d by (vᵀw)² / T, where v is the eigenvector of the memory's PᵀP with
    the smallest eigenvalue. That term is the reward, and `solvers.diversity` computes it.

    Args:
        features: d, the number of features.
        weight: The paper's λ₃.
        memory: T, the number of heads that are remembered. By default it is 2d.
        bound: The norm that heads are clipped to, which is the M of Shu's equation 10.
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
        """Return the reward's parameters for each task, as (tasks, d + 1): √(weight / T) · v, then `bound`.

        v is 0, and so there is no reward, until the memory holds at least d heads.
        """
        scaled = self.direction * (self.weight / self.heads.shape[-2]) ** 0.5
        rows = nn.functional.pad(scaled, (0, 1), value=self.bound).view(-1, scaled.shape[-1] + 1)
        return rows.repeat_interleave(tasks // len(rows), 0)

    @torch.no_grad()
    def remember(self, heads: Tensor) -> None:
        """Add one step's heads (B, d, K) to the memory, and recompute v every few steps.

        In a stack of R runs, the heads are R equal blocks, and each run remembers its own block.
        """
        *runs, size, features = self.heads.shape
        new = clipped(heads.mT.reshape(*runs, -1, features), self.bound, -1)
        self.heads = torch.cat([self.heads, new], -2)[..., -size:, :].contiguous()
        self.seen += 1
        steps = int(self.seen.max())
        if steps * new.shape[-2] >= features and steps % _REFRESH_STEPS == 0:
            # The NaNs of one diverged run would make `eigh` fail for every run of its stack.
            finite = self.heads.nan_to_num(0, 0, 0).cpu().double()
            self.direction = torch.linalg.eigh(finite.mT @ finite).eigenvectors[..., 0].to(self.direction)
