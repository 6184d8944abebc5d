"""Differentiating a network twice: choosing kernels that allow it, and finding a layer that does not."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_leaves, tree_map_only

from taskwise.networks.copying import copy_of
from taskwise.networks.layers import first_line, layer_name


@contextmanager
def plain_kernels(network: nn.Module) -> Iterator[None]:
    """Compute attention and recurrence from elementary operations.

    Their fused kernels give the same numbers, but have no second derivative and cannot be batched.
    """
    with ExitStack() as restore:
        restore.enter_context(sdpa_kernel(SDPBackend.MATH))
        restore.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        torch.backends.mha.set_fastpath_enabled(False)
        if any(isinstance(layer, nn.RNNBase) for layer in network.modules()):
            for library in (torch.backends.cudnn, torch.backends.mkldnn):
                restore.callback(setattr, library, "enabled", library.enabled)
                library.enabled = False  # type: ignore[attr-defined]
        yield


def lacking_derivative(network: nn.Module, inputs: Tensor, order: int) -> str | None:
    """Which layer cannot be differentiated `order` times on these inputs, and why. None if all can."""
    network, calls = copy_of(network).eval(), []
    hooks = [
        layer.register_forward_hook(lambda *call: calls.append(call), with_kwargs=True)
        for layer in network.modules()
    ]
    with torch.enable_grad(), plain_kernels(network):
        error = _derivative_error(network, (inputs,), {}, order)
        for hook in hooks:
            hook.remove()
        if error is None:
            return None
        # A layer's call ends before its parent's, so the first that fails by itself is the innermost.
        failing = (layer for layer, args, kwargs, _ in calls if _derivative_error(layer, args, kwargs, order))
        return f"{layer_name(network, next(failing, network))}: {first_line(error)}"


def _derivative_error(layer: nn.Module, args: Any, kwargs: Any, order: int) -> RuntimeError | None:
    args, kwargs = tree_map_only(Tensor, _as_leaf, (args, kwargs))
    leaves = _differentiable([args, kwargs, list(layer.parameters())])
    try:
        args, kwargs = tree_map_only(Tensor, Tensor.clone, (args, kwargs))  # for layers that work in place
        values = _differentiable(layer(*args, **kwargs))
        if values and order == 2:
            gradients = torch.autograd.grad(_squares(values), leaves, create_graph=True, allow_unused=True)
            values = _differentiable(gradients)
        if values:
            _squares(values).backward()
    except RuntimeError as error:
        return error
    return None


def _as_leaf(tensor: Tensor) -> Tensor:
    return tensor.detach().requires_grad_(tensor.requires_grad)


def _differentiable(values: Any) -> list[Tensor]:
    return [value for value in tree_leaves(values) if isinstance(value, Tensor) and value.requires_grad]


def _squares(values: Sequence[Tensor]) -> Tensor:
    return torch.stack([value.square().sum() for value in values]).sum()
