"""A network as a run uses it: partly frozen, with its features flattened and perhaps normalised."""

from typing import Self, final

import torch
from torch import Tensor, nn

from taskwise.errors import unknown


@final
class Embedding(nn.Module):
    """Wraps any network. Frozen layers stay in evaluation mode, so their batch statistics are frozen too.

    Args:
        tune: `all`, `none`, or the name of the first submodule to train.
        unit_length: Scale the features to length 1.
        mirror: Outside training, average the features of an image and of its mirror image.
    """

    def __init__(
        self, network: nn.Module, tune: str = "all", unit_length: bool = False, mirror: bool = False
    ) -> None:
        super().__init__()
        self.network, self.unit_length, self.mirror = network, unit_length, mirror
        self._frozen = frozen_modules(network, tune)
        for name in self._frozen:
            for parameter in network.get_submodule(name).parameters(recurse=False):
                parameter.requires_grad_(False)
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for name in self._frozen:
            self.network.get_submodule(name).training = False
        return self

    def forward(self, inputs: Tensor) -> Tensor:
        features = self.network(inputs).flatten(1)
        if self.mirror and not self.training:
            features = (features + self.network(inputs.flip(-1)).flatten(1)) / 2
        if features.dtype == torch.bfloat16:
            features = features.float()
        return nn.functional.normalize(features, dim=1) if self.unit_length else features


def frozen_modules(network: nn.Module, tune: str) -> list[str]:
    """The names of the submodules that come before the first one to train."""
    names = [name for name, _ in network.named_modules()]
    if tune in ("all", "none"):
        return names if tune == "none" else []
    if tune not in names[1:]:
        raise unknown("stage", tune, ["all", "none", *(name for name, _ in network.named_children())])
    return names[: names.index(tune)]


def is_frozen(encoder: nn.Module) -> bool:
    return not any(parameter.requires_grad for parameter in encoder.parameters())
