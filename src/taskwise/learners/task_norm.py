"""Batch normalisation for a network that is fitted to one task at a time."""

from collections.abc import Mapping
from typing import final

import torch
from torch import Tensor, nn
from torch.func import functional_call

from taskwise.functional import for_each_task

_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


@final
class _TaskNorm(nn.Module):
    """Normalises by the statistics that it is given, or else by those of the rows marked valid."""

    def __init__(self, layer: nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d) -> None:
        super().__init__()
        self.eps = layer.eps
        self.weight, self.bias = layer.weight, layer.bias
        self.valid: Tensor | None = None
        self.statistics: Tensor | None = None

    def forward(self, x: Tensor) -> Tensor:
        flat = x.reshape(*x.shape[:2], -1)
        if self.statistics is None:
            assert self.valid is not None
            share = (self.valid / self.valid.sum().clamp_min(1)).to(x.dtype)
            mean = share @ flat.mean(2)
            self.statistics = torch.stack([mean, share @ (flat - mean[:, None]).square().mean(2)])
        mean, variance = self.statistics
        scale = (variance + self.eps).rsqrt() * (1 if self.weight is None else self.weight)
        shift = (0 if self.bias is None else self.bias) - mean * scale
        return torch.addcmul(shift[:, None], flat, scale[:, None]).reshape(x.shape)


class TaskNormalised:
    """A network whose batch normalisation layers are replaced, in place, by ones that work per task."""

    def __init__(self, network: nn.Module) -> None:
        self.network, self.layers = network, {}
        for name, layer in list(network.named_modules()):
            if isinstance(layer, _BATCH_NORMS):
                self.layers[f"statistics.{name}"] = _TaskNorm(layer)
                network.set_submodule(name, self.layers[f"statistics.{name}"])

    def __call__(
        self, weights: Mapping[str, Tensor], inputs: Tensor, valid: Tensor, given: Mapping[str, Tensor]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The outputs for (B, N, ...) inputs, and the statistics used: `given`, or those of `valid` rows."""

        def one_task(rows: Tensor, own: dict, valid: Tensor, given: dict) -> tuple[Tensor, dict]:
            for name, layer in self.layers.items():
                layer.valid, layer.statistics = valid, given.get(name)
            try:
                outputs = functional_call(self.network, own, (rows,))
                used = {name: layer.statistics for name, layer in self.layers.items()}
                return outputs, {name: value for name, value in used.items() if value is not None}
            finally:
                for layer in self.layers.values():
                    layer.valid = layer.statistics = None

        return for_each_task(one_task, inputs, dict(weights), valid.to(inputs.dtype), dict(given))
