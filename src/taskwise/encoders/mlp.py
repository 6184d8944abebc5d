"""The multi-layer perceptron."""

import math
from collections import OrderedDict
from typing import Literal, final

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn


@final
class Mlp(nn.Sequential):
    """`depth` linear layers of `width` units, each followed by the activation. Both papers use 2 of 40.

    Args:
        span: For inputs within ±span, initialise the first layer as tanh steps spread over that range.
            PyTorch's initialisation puts every step near 0, and is slow to learn detail elsewhere.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        width: PositiveInt = 40,
        depth: PositiveInt = 2,
        activation: Literal["relu", "leaky", "silu", "tanh"] = "relu",
        span: PositiveFloat | None = None,
    ) -> None:
        kind = {"relu": nn.ReLU, "leaky": nn.LeakyReLU, "silu": nn.SiLU, "tanh": nn.Tanh}[activation]
        layers: OrderedDict[str, nn.Module] = OrderedDict({"flatten": nn.Flatten()} if len(shape) > 1 else {})
        for number in range(1, depth + 1):
            layers[f"linear{number}"] = nn.Linear(math.prod(shape) if number == 1 else width, width)
            layers[f"activation{number}"] = kind()
        if span is not None:
            weight, bias = (parameter.data for parameter in layers["linear1"].parameters())
            bias.copy_((weight.mul_(10 / span) * torch.empty_like(weight).uniform_(-span, span)).sum(1))
            layers["activation1"] = nn.Tanh()
        super().__init__(layers)
        self.activations = [name for name in layers if name.startswith("activation")]


@final
class Wide(nn.Module):
    """Concatenates the inputs and a perceptron's features, so a linear learner can also fit curves."""

    def __init__(self, shape: tuple[int, ...], width: PositiveInt = 32, depth: PositiveInt = 2) -> None:
        super().__init__()
        self.deep = Mlp(shape, width, depth, "silu")
        self.activations = [f"deep.{name}" for name in self.deep.activations]

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.cat([inputs.flatten(1), self.deep(inputs)], 1)
