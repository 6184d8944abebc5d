"""Calling one network with different weights for each task."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap
from torch.utils._pytree import tree_map

_ELEMENTWISE = (nn.ReLU, nn.LeakyReLU, nn.Tanh, nn.GELU, nn.SiLU, nn.Identity)


def call_per_task(network: nn.Module, weights: Mapping[str, Tensor], inputs: Tensor) -> Tensor:
    """Map (B, N, ...) inputs through a plain network, task b with the weights `weights[name][b]`."""
    if is_perceptron(network):
        return call_perceptron(network, weights, inputs)
    return for_each_task(lambda rows, task: functional_call(network, task, (rows,)), inputs, dict(weights))


def call_perceptron(network: nn.Module, weights: Mapping[str, Tensor], inputs: Tensor) -> Tensor:
    """`call_per_task` without vmap, in whose dispatch a small perceptron would spend most of its time."""
    for name, layer in network.named_children():
        if isinstance(layer, nn.Linear):
            inputs = affine(inputs, weights[f"{name}.weight"].mT, weights.get(f"{name}.bias"))
        else:
            inputs = layer.forward(inputs)
    return inputs


def for_each_task(function: Callable[..., Any], inputs: Tensor, *others: Any) -> Any:
    """`vmap` over tasks. A single task is called directly, as `vmap` would fix an export's batch size."""
    if inputs.shape[0] != 1:
        return vmap(function)(inputs, *others)
    return tree_map(lambda t: t[None], function(*tree_map(lambda t: t[0], (inputs, *others))))


def affine(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """(B, N, d) inputs times (B, d, K) weights, plus (B, K) biases."""
    if 1 in weight.shape[1:]:  # a batch of such thin products is several times slower than broadcasting
        product = inputs * weight if weight.shape[1] == 1 else (inputs * weight.mT).sum(2, keepdim=True)
        return product if bias is None else product + bias[:, None]
    return torch.bmm(inputs, weight) if bias is None else torch.baddbmm(bias[:, None], inputs, weight)


def is_perceptron(network: nn.Module) -> bool:
    """Whether the network is a plain sequence of linear layers and activations, each used once."""
    if not isinstance(network, nn.Sequential) or type(network).forward is not nn.Sequential.forward:
        return False
    if any(layer._forward_pre_hooks or layer._forward_hooks for layer in network.modules()):
        return False
    layers = list(network.children())
    return len(layers) == len(network) and all(type(layer) in (nn.Linear, *_ELEMENTWISE) for layer in layers)
