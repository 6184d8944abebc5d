"""The four-block convolutional network of the few-shot literature."""

from typing import final

from pydantic import PositiveInt
from torch import nn

from taskwise.encoders.convolution import normalised_convolution, require_images


@final
class Conv4(nn.Sequential):
    """Four times: 3 x 3 convolution, batch normalisation, ReLU, 2 x 2 max-pooling.

    It pools before the activation. That is the same function, since ReLU and tanh are monotone, and
    leaves the activation a quarter of the numbers.
    """

    def __init__(self, shape: tuple[int, ...], width: PositiveInt = 64) -> None:
        super().__init__()
        require_images("conv4", shape)
        self.activations = []
        for number, inputs in enumerate([shape[0], width, width, width], 1):
            block = nn.Sequential(*normalised_convolution(inputs, width), nn.MaxPool2d(2), nn.ReLU())
            self.add_module(f"block{number}", block)
            self.activations.append(f"block{number}.3")
        self.add_module("flatten", nn.Flatten())
