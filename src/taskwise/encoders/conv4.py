"""The four-block convolutional network of the few-shot literature."""

from typing import final

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from taskwise.encoders.convolution import normalised_convolution, require_images


@final
class _FirstBlock(nn.Sequential):
    """A pooling block that, when training on a CPU, avoids normalising the network's largest tensor.

    The convolution is linear, so its outputs' mean and variance follow from those of the few numbers in an
    input patch. The normalisation is then folded into its weights, and the function stays the same.
    """

    def forward(self, images: Tensor) -> Tensor:
        convolution, norm, pool, activation = self
        if not (norm.training and type(norm) is nn.BatchNorm2d and images.is_cpu):
            return super().forward(images)
        assert isinstance(convolution, nn.Conv2d)
        with torch.autocast("cpu", enabled=False):
            scale, shift = _folded(convolution.weight, norm, images)
        pooled = pool(
            nn.functional.conv2d(images, convolution.weight * scale[:, None, None, None], padding=1)
        )
        return activation(pooled + shift.to(pooled.dtype)[:, None, None])


def _folded(weight: Tensor, norm: nn.BatchNorm2d, images: Tensor) -> tuple[Tensor, Tensor]:
    """The scale and shift that `norm` would apply to each channel, and update its running statistics."""
    assert norm.running_mean is not None and norm.running_var is not None
    assert norm.num_batches_tracked is not None and norm.momentum is not None
    patches = nn.functional.pad(images, (1, 1, 1, 1)).unfold(2, 3, 1).unfold(3, 3, 1)
    patches, rows = patches.permute(1, 4, 5, 0, 2, 3).reshape(weight[0].numel(), -1), weight.flatten(1)
    centre, count = patches.mean(1), patches.shape[1]
    patches = patches - centre[:, None]
    mean, variance = rows @ centre, (rows @ (patches @ patches.T / count) * rows).sum(1).clamp_min(0)
    with torch.no_grad():
        norm.running_mean.lerp_(mean, norm.momentum)
        norm.running_var.lerp_(variance * count / (count - 1), norm.momentum)
        norm.num_batches_tracked.add_(1)
    scale = norm.weight * (variance + norm.eps).rsqrt()
    return scale, norm.bias - mean * scale


def pooling_block(inputs: int, outputs: int) -> nn.Sequential:
    """A 3 x 3 convolution, batch normalisation, ReLU and 2 x 2 max-pooling.

    It pools before the activation. That is the same function, since ReLU and tanh are monotone, and
    leaves the activation a quarter of the numbers.
    """
    kind = _FirstBlock if inputs <= 3 else nn.Sequential
    return kind(*normalised_convolution(inputs, outputs), nn.MaxPool2d(2), nn.ReLU())


@final
class Conv4(nn.Sequential):
    """Four pooling blocks of `width` channels each."""

    def __init__(self, shape: tuple[int, ...], width: PositiveInt = 64) -> None:
        super().__init__()
        require_images("conv4", shape)
        self.activations = []
        for number, inputs in enumerate([shape[0], width, width, width], 1):
            self.add_module(f"block{number}", pooling_block(inputs, width))
            self.activations.append(f"block{number}.3")
        self.add_module("flatten", nn.Flatten())
