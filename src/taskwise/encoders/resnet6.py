"""A small residual network that ends as Conv-4 does, with a flattened feature map."""

from itertools import pairwise
from typing import final

from pydantic import PositiveInt
from torch import nn

from taskwise.encoders.conv4 import pooling_block
from taskwise.encoders.convolution import Residual, require_images


@final
class ResNet6(nn.Sequential):
    """Conv-4's blocks, each twice as wide as the last, with a residual convolution after the middle two.

    Most of its channels and layers come after pooling has shrunk the image, where they cost little.

    Args:
        shape: The shape of an image.
        width: The channels of the first block.
    """

    def __init__(self, shape: tuple[int, ...], width: PositiveInt = 32) -> None:
        super().__init__()
        require_images("resnet6", shape)
        self.activations = []
        channels = [shape[0], width, 2 * width, 4 * width, 8 * width]
        for number, (inputs, outputs) in enumerate(pairwise(channels), 1):
            self.add_module(f"block{number}", pooling_block(inputs, outputs))
            self.activations.append(f"block{number}.3")
            if number in (2, 3):
                self.add_module(f"residual{number}", Residual(outputs))
                self.activations.append(f"residual{number}.2")
        self.add_module("flatten", nn.Flatten())
