"""The ResNet-12 of MetaOptNet, with DropBlock."""

from typing import final

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from taskwise.encoders.convolution import normalised_convolution, require_images


@final
class DropBlock(nn.Module):
    """Zeroes whole `size` x `size` squares of each feature map in training (Ghiasi et al., 2018).

    The dropped share rises from 0 to `rate` over `ramp` training passes. Unlike in MetaOptNet's code,
    evaluation does not advance that count, checkpoints keep it, and every square is zeroed whole.
    """

    passes: Tensor

    def __init__(self, size: int, rate: float = 0.1, ramp: int = 40_000) -> None:
        super().__init__()
        self.size, self.rate, self.ramp = size, rate, ramp
        self.register_buffer("passes", torch.zeros((), dtype=torch.long))

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        self.passes += 1
        height, width = x.shape[2:]
        size = min(self.size, height, width)
        corners = (height - size + 1, width - size + 1)
        share = self.rate * (self.passes / self.ramp).clamp_max(1)
        chance = share * height * width / (size**2 * corners[0] * corners[1])
        seeds = (torch.rand(*x.shape[:2], *corners, device=x.device) < chance).to(x.dtype)
        kept = 1 - nn.functional.max_pool2d(nn.functional.pad(seeds, [size - 1] * 4), size, stride=1)
        return x * kept * (kept.numel() / kept.sum(dtype=torch.float32).clamp_min(1))


@final
class _Block(nn.Module):
    def __init__(self, inputs: int, width: int, drop: nn.Module) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *normalised_convolution(inputs, width),
            nn.LeakyReLU(0.1),
            *normalised_convolution(width, width),
            nn.LeakyReLU(0.1),
            *normalised_convolution(width, width),
        )
        self.shortcut = nn.Sequential(*normalised_convolution(inputs, width, kernel=1))
        self.activation: nn.Module = nn.LeakyReLU(0.1)
        self.drop = drop

    def forward(self, x: Tensor) -> Tensor:
        return self.drop(self.activation(nn.functional.max_pool2d(self.body(x) + self.shortcut(x), 2)))


@final
class ResNet12(nn.Sequential):
    """Four residual blocks and no global pooling: 2,560 features at 32 px, 16,000 at 84 px.

    The first two blocks use dropout 0.1, and the last two DropBlock, of size 5 from 64 px up and else 2.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        widths: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (64, 160, 320, 640),
        ramp: PositiveInt = 40_000,
    ) -> None:
        super().__init__()
        require_images("resnet12", shape)
        size = 5 if min(shape[1:]) >= 64 else 2
        for number, (inputs, width) in enumerate(zip((shape[0], *widths), widths, strict=False), 1):
            drop = nn.Dropout(0.1) if number <= 2 else DropBlock(size, ramp=ramp)
            self.add_module(f"block{number}", _Block(inputs, width, drop))
        self.add_module("flatten", nn.Flatten())
        self.activations = [f"block{number}.activation" for number in range(1, 5)]
