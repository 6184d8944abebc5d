"""Tanh: bound the features (Shu, section 5.3 (i))."""

from typing import Literal

from torch import nn


def with_tanh(network: nn.Module, where: Literal["last", "all", "after"] = "last") -> nn.Module:
    """Make the network's last activation tanh, so that ‖h(x)‖ ≤ √d.

    A network that lists its activations by name in an `activations` attribute, or a Sequential that ends
    in one, is edited in place. Any other gets a tanh after its output. `all` replaces every listed
    activation, as the one file that Shu released does; the paper says the last. `after` replaces none, so
    what a pretrained ReLU was taught to hide stays hidden.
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
    listed = getattr(network, "activations", ())  # a user's network may mean something else by the word
    names = [name for name in listed if isinstance(name, str)] if isinstance(listed, list | tuple) else []
    if not names and isinstance(network, nn.Sequential):
        layers = list(network.named_children())
        if layers and isinstance(layers[-1][1], nn.ReLU | nn.LeakyReLU):
            return [name for name, layer in layers if isinstance(layer, nn.ReLU | nn.LeakyReLU)]
    return names
