"""The wrapper that makes a network an encoder: it freezes layers, and flattens and normalises features."""

from collections import OrderedDict
from typing import Self, final

import torch
from torch import Tensor, nn

from taskwise.errors import unknown


@final
class Embedding(nn.Module):
    """Wraps any network. Frozen layers stay in evaluation mode, so their batch statistics are frozen too.

    Args:
        network: The network to wrap. It is not copied.
        tune: `all`, `none`, or the name of the first submodule to train.
        unit_length: Scale the features to length 1.
        mirror: Outside training, average the features of an image and of its mirror image.
        turns: Outside training, concatenate the features of an image's four rotations by 90 degrees. It
            helps a network that was trained with rotated images as extra classes.
        neck: A layer after the network, which is trained even if the network is frozen.
        integers: Give the network its inputs as 64-bit integers, as token ids must be.
        contiguous: Give the network its images in PyTorch's usual memory layout, as `Tensor.view` needs.
    """

    def __init__(
        self,
        network: nn.Module,
        tune: str = "all",
        unit_length: bool = False,
        mirror: bool = False,
        turns: bool = False,
        neck: nn.Module | None = None,
        integers: bool = False,
        contiguous: bool = False,
    ) -> None:
        super().__init__()
        self.integers, self.contiguous = integers, contiguous
        self.network, self.unit_length, self.mirror, self.turns = network, unit_length, mirror, turns
        self.neck, self._tune, self._frozen = neck, tune, frozen_modules(network, tune)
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
        features = self._mirrored(inputs)
        if self.turns and self.training:  # as wide as in evaluation, and with the same distances
            features = features.repeat(1, 4)
        elif self.turns:
            features = torch.cat([features, *(self._mirrored(inputs.rot90(n, (2, 3))) for n in (1, 2, 3))], 1)
        if features.dtype == torch.bfloat16:
            features = features.float()
        if self.neck is not None:
            features = self.neck(nn.functional.rms_norm(features, features.shape[1:], eps=1e-12)).to(
                features.dtype
            )
        return nn.functional.normalize(features, dim=1) if self.unit_length else features

    def _mirrored(self, inputs: Tensor) -> Tensor:
        features = self._features(inputs)
        if self.training or not self.mirror:
            return features
        return (features + self._features(inputs.flip(-1))) / 2

    def _features(self, inputs: Tensor) -> Tensor:
        inputs = inputs.long() if self.integers else inputs
        outputs = self.network(inputs.contiguous() if self.contiguous else inputs)
        # A network that squeezes its output loses the batch dimension when there is one row.
        return outputs.flatten(1) if outputs.ndim > 1 else outputs.reshape(inputs.shape[0], -1)

    def extra_repr(self) -> str:
        """These options change the features, and the key of their cache includes this `repr`."""
        return f"unit_length={self.unit_length}, mirror={self.mirror}, turns={self.turns}"

    def split(self) -> "tuple[nn.Module, Embedding] | None":
        """Split into the frozen prefix, whose outputs can be cached, and the rest. None if it cannot be done.

        Both parts share their weights with this module.
        """
        if is_frozen(self.network):
            rest = Embedding(nn.Sequential(), unit_length=self.unit_length, neck=self.neck)
            frozen = Embedding(self.network, "none", mirror=self.mirror, turns=self.turns)
            frozen.integers, frozen.contiguous = self.integers, self.contiguous
            return frozen, rest
        names, stage = [name for name, _ in self.network.named_children()], self._tune.split(".")[0]
        changes_inputs = self.mirror or self.turns or self.integers or self.contiguous
        if changes_inputs or stage not in names[1:] or not _is_chain(self.network):
            return None
        stages, cut = list(self.network.named_children()), names.index(stage)
        prefix, later = (nn.Sequential(OrderedDict(part)) for part in (stages[:cut], stages[cut:]))
        return prefix.eval(), Embedding(later, self._tune, self.unit_length, neck=self.neck)


def _is_chain(network: nn.Module) -> bool:
    """Whether the network runs its stages in sequence, and uses no layer twice."""
    layers = [layer for _, layer in network.named_modules(remove_duplicate=False)]
    return type(network).forward is nn.Sequential.forward and len(layers) == len(set(layers))


def frozen_modules(network: nn.Module, tune: str) -> list[str]:
    """The names of the submodules that come before the first one to train."""
    names = [name for name, _ in network.named_modules()]
    if tune in ("all", "none"):
        return names if tune == "none" else []
    if tune not in names[1:]:
        raise unknown("stage", tune, ["all", "none", *(name for name, _ in network.named_children())])
    return names[: names.index(tune)]


def is_frozen(encoder: nn.Module) -> bool:
    """Whether training would change none of its weights."""
    return not any(parameter.requires_grad for parameter in encoder.parameters())
