"""Layers and checks that the convolutional encoders share."""

from typing import final

from torch import Tensor, nn

from taskwise.errors import TaskwiseError


def normalised_convolution(inputs: int, outputs: int, kernel: int = 3) -> list[nn.Module]:
    """A convolution without bias, initialised as in MetaOptNet, and its batch normalisation."""
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    nn.init.kaiming_normal_(convolution.weight, mode="fan_out", nonlinearity="relu")
    return [convolution, nn.BatchNorm2d(outputs)]


@final
class Residual(nn.Sequential):
    """Adds a normalised convolution of the maps, after its ReLU, to the maps themselves."""

    def __init__(self, width: int) -> None:
        super().__init__(*normalised_convolution(width, width), nn.ReLU())

    def forward(self, maps: Tensor) -> Tensor:
        return maps + super().forward(maps)


def require_images(name: str, shape: tuple[int, ...], smallest: int = 16) -> None:
    """Refuse inputs that are not images, or are too small for the encoder of this name."""
    if len(shape) != 3:
        raise TaskwiseError(f"The {name} encoder takes images, and these are not. Use --encoder mlp.")
    if min(shape[1:]) < smallest:
        raise TaskwiseError(f"The {name} encoder needs images of {smallest} px or more. Raise --image-size.")
