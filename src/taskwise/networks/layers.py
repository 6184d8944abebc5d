"""Naming a network's layers in messages, and counting their activations."""

import traceback
from contextlib import ExitStack

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves


def layer_name(network: nn.Module, layer: nn.Module) -> str:
    """The layer's place in the network and its class, as in `the layer body.2 (LSTM)`."""
    path = next(name for name, candidate in network.named_modules() if candidate is layer)
    kind = type(layer).__name__
    return f"the layer {path} ({kind})" if path else f"the forward pass of {kind}"


def failure(network: nn.Module, error: Exception) -> str:
    """Which layer of the network raised this error, and the first line of what it said."""
    layers = {id(layer): layer for layer in network.modules()}
    callers = [id(frame.f_locals.get("self")) for frame, _ in traceback.walk_tb(error.__traceback__)]
    innermost = next((layers[caller] for caller in reversed(callers) if caller in layers), network)
    return f"{layer_name(network, innermost)} says: {first_line(error)}"


def first_line(error: Exception) -> str:
    """The first line of an error's message, without the paragraphs that PyTorch adds."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")


@torch.no_grad()
def numbers_per_row(network: nn.Module, inputs: Tensor) -> int:
    """How many activations all the network's layers together produce for one input."""
    sizes: list[int] = []

    def count(layer: nn.Module, given: object, outputs: object) -> None:
        sizes.extend(output.numel() for output in tree_leaves(outputs) if isinstance(output, Tensor))

    with ExitStack() as hooks:
        for layer in network.modules():
            hooks.enter_context(layer.register_forward_hook(count))
        network(inputs)
    return sum(sizes) // len(inputs)
