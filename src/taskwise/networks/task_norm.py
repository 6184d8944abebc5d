"""Batch normalisation for a network that is fitted to one task at a time."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, final

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.overrides import TorchFunctionMode

Statistics = dict[str, Tensor]
"""For each use of a normalisation layer, by name: its channels' means and variances, stacked."""


@final
class BareNorm(nn.Module):
    """Computes weight · (x − mean) / √(variance + eps) + bias from a task's statistics, and nothing else.

    Unlike the layer that it replaces, it has no running statistics and no fused activation. If a network
    calls it several times, all calls use the statistics that the first one measured.
    """

    def __init__(self, layer: _BatchNorm) -> None:
        super().__init__()
        self.eps, self.weight, self.bias = layer.eps, layer.weight, layer.bias

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.batch_norm(x, None, None, self.weight, self.bias, training=True, eps=self.eps)


def strip_norms(network: nn.Module) -> None:
    """Replace each batch normalisation layer of the network by a `BareNorm`."""
    for name, layer in list(network.named_modules()):
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d):
            network.set_submodule(name, BareNorm(layer))


def per_task_norms(network: nn.Module, keep_running: bool) -> dict[str, nn.Module]:
    """The layers that normalise by each task's own statistics, by the name that those are stored under.

    Args:
        network: The network to look in.
        keep_running: Leave out every layer that has running statistics. A frozen one is always left out.
    """

    def is_per_task(layer: nn.Module) -> bool:
        if not isinstance(layer, _BatchNorm):
            return isinstance(layer, BareNorm)
        frozen = layer.weight is not None and not any(weight.requires_grad for weight in layer.parameters())
        return layer.running_mean is None or not (frozen or keep_running)

    return {f"statistics.{name}": layer for name, layer in network.named_modules() if is_per_task(layer)}


@contextmanager
def task_statistics(
    layers: Mapping[str, nn.Module], given: Mapping[str, Tensor], valid: Tensor | None
) -> Iterator[Statistics]:
    """Make the layers normalise by one task's statistics, and yield the statistics that they use.

    Each layer's own forward pass runs, with whatever else it does, and only its call of `batch_norm` changes.

    Args:
        layers: What `per_task_norms` gave.
        given: The statistics that are known. The others are measured.
        valid: True for the rows to measure: (N,), or one value for all. None if there is no padding.
    """
    mode = _TaskNormMode(given, valid)
    with ExitStack() as restore:
        for name, layer in layers.items():
            restore.enter_context(layer.register_forward_pre_hook(partial(mode.begin, name)))
            restore.enter_context(layer.register_forward_hook(mode.end, always_call=True))
        yield mode.statistics


@final
class _TaskNormMode(TorchFunctionMode):
    """Intercepts `batch_norm`. It is active only inside a normalisation layer, so others are not slowed."""

    def __init__(self, given: Mapping[str, Tensor], valid: Tensor | None) -> None:
        super().__init__()
        self.statistics, self._valid = dict(given), valid
        self._uses: Counter[str] = Counter()
        self._name, self._bare = "", False

    def begin(self, name: str, layer: nn.Module, inputs: Any) -> None:
        self._uses[name] += 1
        self._bare = isinstance(layer, BareNorm)
        self._name = name if self._bare or self._uses[name] == 1 else f"{name}#{self._uses[name]}"
        self.__enter__()

    def end(self, layer: nn.Module, inputs: Any, outputs: Any) -> None:
        self.__exit__(None, None, None)

    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (self._normalised if func is nn.functional.batch_norm else func)(*args, **kwargs or {})

    def _normalised(
        self,
        x: Tensor,
        running_mean: Tensor | None,
        running_var: Tensor | None,
        weight: Tensor | None,
        bias: Tensor | None,
        training: bool,
        momentum: float,
        eps: float,
    ) -> Tensor:
        flat = x.reshape(*x.shape[:2], -1)
        if self._name not in self.statistics:
            self.statistics[self._name] = self._measured(flat, running_mean, running_var)
        mean, variance = self.statistics[self._name]
        scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
        shift = (0 if bias is None else bias) - mean * scale
        return torch.addcmul(shift[:, None], flat, scale[:, None]).reshape(x.shape)

    def _measured(self, flat: Tensor, running_mean: Tensor | None, running_var: Tensor | None) -> Tensor:
        """Each channel's mean and variance over the valid rows, or with under two values the running ones."""
        valid = flat.new_ones(len(flat)) * (1 if self._valid is None else self._valid)
        share = valid / valid.sum().clamp_min(1)
        mean = share @ flat.mean(2)
        measured = torch.stack([mean, share @ (flat - mean[:, None]).square().mean(2)])
        if self._bare:
            return measured
        if running_mean is None or running_var is None:
            running_mean, running_var = flat.new_zeros(flat.shape[1]), flat.new_ones(flat.shape[1])
        return measured.where(valid.sum() * flat.shape[2] > 1, torch.stack([running_mean, running_var]))
