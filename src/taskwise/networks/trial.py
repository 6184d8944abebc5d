"""Trying a network on made-up inputs, before any work is spent on it."""

import torch
from torch import Tensor, nn

from taskwise.errors import TaskwiseError
from taskwise.networks.layers import failure


def trial_inputs(shape: tuple[int, ...], integers: bool = False, count: int = 2) -> Tensor:
    """Inputs that nearly any network takes, and that leave PyTorch's random state alone.

    Args:
        shape: The shape of one input.
        integers: Make token ids: 1s, and then more 0s of padding in each row. Otherwise numbers from 0 to 1.
        count: How many inputs to make.
    """
    if not integers:
        return torch.rand(count, *shape, generator=torch.Generator().manual_seed(0))
    lengths = (shape[-1] - torch.arange(count)).clamp_min(1).view(count, *[1] * len(shape))
    return (torch.arange(shape[-1]) < lengths).long().expand(count, *shape).clone()


@torch.no_grad()
def outputs_of(network: nn.Module, inputs: Tensor) -> Tensor:
    """The network's outputs, or an error that names the layer at fault. Users' code may raise anything."""
    try:
        return network(inputs)
    except (TaskwiseError, MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        raise TaskwiseError(
            f"The encoder cannot take inputs of shape {tuple(inputs.shape[1:])}: {failure(network, error)}. "
            f"{_remedy(network, inputs, error)}."
        ) from error


def looks_up_ids(network: nn.Module) -> bool:
    """Whether the network has a layer that is indexed by integers."""
    return any(isinstance(layer, nn.Embedding | nn.EmbeddingBag) for layer in network.modules())


def _remedy(network: nn.Module, inputs: Tensor, error: Exception) -> str:
    if isinstance(error, IndexError) and looks_up_ids(network):
        return "Check that no id is beyond the encoder's vocabulary"
    if len(inputs) == 1:
        return "If it needs more than one row at a time, give its batch normalisation running statistics"
    if inputs.ndim == 4:
        return "Choose another encoder, or for images another --image-size"
    if inputs.is_floating_point() and looks_up_ids(network):
        return "If they are token ids, pass them as integers, or add --set data.integers=true"
    return f"Use an encoder whose forward takes one {inputs.dtype} tensor with a row for each input"
