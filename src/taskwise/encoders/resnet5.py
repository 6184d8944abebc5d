"""A small residual network, shaped to learn the most in some minutes on a CPU."""

from typing import final

from pydantic import PositiveInt
from torch import nn

from taskwise.encoders.convolution import Residual, normalised_convolution, require_images

_LARGE = 64  # from this side on, one more block halves the image first


@final
class ResNet5(nn.Sequential):
    """Three blocks that halve the image and double the width, with a residual convolution after the last two.

    A 1 x 1 convolution then gives the features, and each one is averaged over the image. The average
    does not depend on where the subject is, and so carries over to new classes better than Conv-4's
    flattened map. A step costs about as much as Conv-4's, since the widest layers see the fewest pixels.

    Args:
        shape: The shape of an image.
        width: The channels of the first of the three blocks.
        features: The channels of the last feature map. By default, 12 times the width.
    """

    def __init__(
        self, shape: tuple[int, ...], width: PositiveInt = 32, features: PositiveInt | None = None
    ) -> None:
        super().__init__()
        require_images("resnet5", shape)
        stages, inputs = {}, shape[0]
        if min(shape[1:]) >= _LARGE:
            inputs = (width + 1) // 2
            stages["stem"] = _halving(shape[0], inputs)
        stages |= {
            "block1": _halving(inputs, width),
            "block2": _halving(width, 2 * width),
            "residual2": Residual(2 * width),
            "block3": _halving(2 * width, 4 * width),
            "residual3": Residual(4 * width),
            "features": nn.Sequential(
                *normalised_convolution(4 * width, features or 12 * width, kernel=1), nn.ReLU()
            ),
        }
        for name, stage in stages.items():
            self.add_module(name, stage)
        self.activations = [f"{name}.{len(stage) - 1}" for name, stage in stages.items()]
        self.add_module("pool", nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()))


def _halving(inputs: int, outputs: int) -> nn.Sequential:
    """Pooling comes before the normalisation, which leaves that a quarter of the numbers."""
    convolution, norm = normalised_convolution(inputs, outputs)
    return nn.Sequential(convolution, nn.MaxPool2d(2), norm, nn.ReLU())
