"""L2-SP: penalise the distance of the weights from their starting point (Shu, section 6.3 (ii))."""

from collections.abc import Mapping
from typing import Literal, final

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from taskwise.errors import TaskwiseError


@final
class L2SP(nn.Module):
    """The outer penalty `weight · Σ_j ‖W_j − W_j⁰‖²`, where W⁰ is a copy of the `weights` it is built with.

    Args:
        weights: The trainable weights, by name.
        weight: The coefficient λ, without a factor ½. The paper uses 0.1.
        scope: Which weights are penalised: only `matrices`, as in the paper, or `all`, as in the code that
            the paper cites.
    """

    def __init__(
        self,
        weights: Mapping[str, Tensor],
        weight: NonNegativeFloat = 0.001,
        scope: Literal["matrices", "all"] = "matrices",
    ) -> None:
        super().__init__()
        self.weight = weight
        self.names = [name for name, value in weights.items() if scope == "all" or value.ndim > 1]
        if not self.names:
            raise TaskwiseError(
                "The l2sp regularizer holds trained weights near their start, and this encoder trains none. "
                "Drop it, or tune the encoder with --set encoder.tune=all."
            )
        for position, name in enumerate(self.names):
            self.register_buffer(f"anchor{position}", weights[name].detach().clone())

    def forward(self, weights: Mapping[str, Tensor]) -> Tensor:
        pairs = zip(self.names, self.buffers(), strict=True)
        return self.weight * torch.stack([(weights[n] - anchor).square().sum() for n, anchor in pairs]).sum()
