"""The *neck*, a trained linear layer after an encoder."""

from typing import final

from torch import Tensor, nn


@final
class Neck(nn.Linear):
    """Starts as the identity. In a flattened feature map, it maps each of the `descriptors` by itself."""

    def __init__(self, channels: int, descriptors: int = 1) -> None:
        super().__init__(channels, channels)
        self.descriptors = descriptors
        nn.init.eye_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features.unflatten(-1, (-1, self.descriptors)).mT.contiguous()).mT.flatten(-2)
