"""Copying a network, and making its state dict hold every tensor that it uses."""

import copy
from collections.abc import Iterator
from typing import TypeVar

import torch
from torch import Tensor, nn

Network = TypeVar("Network", bound=nn.Module)


def copy_of(network: Network) -> Network:
    """Deep-copy a network.

    `deepcopy` alone fails on one that keeps a tensor with a graph, as the older `weight_norm` does.
    """
    results = {
        id(value): value.detach().clone() for _, _, value in _unstored_tensors(network) if value.grad_fn
    }
    return copy.deepcopy(network, results)


@torch.no_grad()
def register_every_tensor(network: nn.Module, inputs: Tensor) -> None:
    """Put non-persistent buffers, and tensors that are plain attributes, into the state dict.

    They are then stored, and moved between devices, with the weights. A tensor that a pass over `inputs`
    replaces is a result and not a part of the network, so it stays out.
    """
    before = list(_unstored_tensors(network))
    network(inputs)
    for layer, name, value in before:
        if getattr(layer, name, None) is value:
            delattr(layer, name)
            layer.register_buffer(name, value.detach().clone())
    for layer in network.modules():
        for name, buffer in list(layer.named_buffers(recurse=False)):
            if 0 in buffer.stride():  # stored values cannot be loaded into what `expand` made
                setattr(layer, name, buffer.contiguous())


def _unstored_tensors(network: nn.Module) -> Iterator[tuple[nn.Module, str, Tensor]]:
    """Yield (layer, name, tensor) for each tensor that the state dict leaves out."""
    for layer in network.modules():
        for name in sorted({*vars(layer), *layer._non_persistent_buffers_set}):
            if isinstance(value := getattr(layer, name, None), Tensor):
                yield layer, name, value
