"""The multi-layer perceptron."""

import math
from collections import OrderedDict
from typing import Literal, final

from pydantic import PositiveInt
from torch import nn


@final
class Mlp(nn.Sequential):
    """`depth` linear layers of `width` units, each followed by the activation. Both papers use 2 of 40."""

    def __init__(
        self,
        shape: tuple[int, ...],
        width: PositiveInt = 40,
        depth: PositiveInt = 2,
        activation: Literal["relu", "leaky", "silu", "tanh"] = "relu",
    ) -> None:
        kind = {"relu": nn.ReLU, "leaky": nn.LeakyReLU, "silu": nn.SiLU, "tanh": nn.Tanh}[activation]
        layers: OrderedDict[str, nn.Module] = OrderedDict({"flatten": nn.Flatten()} if len(shape) > 1 else {})
        for number in range(1, depth + 1):
            layers[f"linear{number}"] = nn.Linear(math.prod(shape) if number == 1 else width, width)
            layers[f"activation{number}"] = kind()
        super().__init__(layers)
        self.activations = [name for name in layers if name.startswith("activation")]
