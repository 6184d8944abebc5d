"""Tanh: bound the features (Shu, section 5.3 (i))."""

from typing import Literal

from torch import nn


def with_tanh(network: nn.Module, where: Literal["last", "all", "after"] = "last") -> nn.Module:
    """Return the network with tanh as its last activation, so that its d features have ‖h(x)‖ ≤ √d.

    An activation is replaced in place if the network names its activations in an `activations` attribute, or
    is a Sequential that ends in a ReLU or LeakyReLU. Any other network gets a tanh after its output.

    Args:
        network: The encoder, or MAML's network.
        where: `last` replaces the last activation, as the paper says. `all` replaces every one, as the file
            that Shu released does. `after` only appends a tanh, so a pretrained ReLU still zeroes the values
            that it was trained to zero.
    """
    names = [] if where == "after" else _activations(network)
    if not names:
        if type(network) is not nn.Sequential:
            return nn.Sequential(network, nn.Tanh())
        network.add_module("tanh", nn.Tanh())
    for name in names if where == "all" else names[-1:]:
        network.set_submodule(name, nn.Tanh())
    return network


def _activations(network: nn.Module) -> list[str]:
    """Return the names of the network's replaceable activations in order, or none if they are unknown."""
    listed = getattr(network, "activations", ())  # a user's network may mean something else by the word
    names = [name for name in listed if isinstance(name, str)] if isinstance(listed, list | tuple) else []
    if not names and isinstance(network, nn.Sequential):
        layers = list(network.named_children())
        if layers and isinstance(layers[-1][1], nn.ReLU | nn.LeakyReLU):
            return [name for name, layer in layers if isinstance(layer, nn.ReLU | nn.LeakyReLU)]
    return names
