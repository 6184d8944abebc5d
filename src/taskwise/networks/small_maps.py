"""Wide convolutions of small feature maps, as in the last stage of a ResNet."""

import math
from typing import final

import torch
from torch import Tensor, nn

_FEWEST_CHANNELS = 512
_MOST_PIXELS = 25  # in one output map; with more, copying the patches costs more than it saves


@final
class WideConv2d(nn.Conv2d):
    """A 3 x 3 convolution that, on a CPU and a small map, is one matrix product of patches and weights.

    PyTorch's kernel rearranges all the weights at each call, which here takes longer than the arithmetic.
    A GPU, bfloat16 and an export keep the usual kernel.
    """

    def forward(self, images: Tensor) -> Tensor:
        if not images.is_cpu or torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling():
            return super().forward(images)
        (height, width), (down, across) = images.shape[2:], self.stride
        if math.ceil(height / down) * math.ceil(width / across) > _MOST_PIXELS:
            return super().forward(images)
        padded = nn.functional.pad(images.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1))
        shifts = [
            padded[:, y : y + height : down, x : x + width : across] for y in range(3) for x in range(3)
        ]
        weight = self.weight.permute(0, 2, 3, 1).flatten(1)  # a view, since weights have their channels last
        return nn.functional.linear(torch.cat(shifts, 3), weight, self.bias).permute(0, 3, 1, 2)


def quicken_wide_convolutions(network: nn.Module) -> None:
    """Make each plain wide 3 x 3 convolution a `WideConv2d`. Its weights and its function stay the same."""
    for layer in network.modules():
        if type(layer) is nn.Conv2d and layer.out_channels >= _FEWEST_CHANNELS:
            form = layer.kernel_size, layer.padding, layer.dilation, layer.groups, layer.padding_mode
            if form == ((3, 3), (1, 1), (1, 1), 1, "zeros"):
                layer.__class__ = WideConv2d
