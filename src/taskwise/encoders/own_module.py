"""Checking a user's own module, and preparing it to be the encoder."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from taskwise.compute.devices import device_of
from taskwise.config import Settings
from taskwise.encoders.embedding import is_frozen
from taskwise.errors import TaskwiseError, warn
from taskwise.networks.copying import copy_of, register_every_tensor
from taskwise.networks.layers import layer_name
from taskwise.networks.trial import looks_up_ids, outputs_of, trial_inputs


def adopt(module: nn.Module, inputs: Tensor, normalised_per_task: bool, stored: bool) -> nn.Module:
    """A copy of the module on the CPU, checked, and with every tensor that it uses in its state dict.

    Args:
        module: The user's module, which is left as it is.
        inputs: Four inputs to try it on.
        normalised_per_task: Whether the learner gives batch normalisation the statistics of the support.
        stored: Whether it is for a stored run, which opens even if the module's rows influence each other.
    """
    network = copy_of(module).eval()
    for layer in network.modules():
        if isinstance(layer, torch.jit.ScriptModule) and (normalised_per_task or not is_frozen(layer)):
            raise TaskwiseError(
                f"TorchScript cannot be meta-trained, and {layer_name(network, layer)} is compiled with it. "
                "Pass the module as it was before torch.jit."
            )
        if isinstance(layer, nn.Embedding | nn.EmbeddingBag):
            layer.sparse = False  # the same function, with gradients that every optimiser takes
    inputs = inputs.to(device_of(network))
    _require_features(network, inputs)
    register_every_tensor(network, inputs)
    if fault := _dependence_on_batch(network.cpu(), inputs.cpu(), normalised_per_task):
        if not stored:
            raise TaskwiseError(f"An encoder must compute a row's features from that row alone, but {fault}.")
        warn(f"This run predicts as it did when it was stored, but `fit` refuses its encoder, as {fault}.")
    return network


def input_settings(module: nn.Module, inputs: object) -> Settings:
    """Set `data.integers` if the inputs are integers that the module takes as ids, and not as counts."""
    if not isinstance(inputs, np.ndarray) or inputs.dtype.kind not in "iu":
        return {}
    network, shape = copy_of(module).cpu().eval(), inputs.shape[1:]
    with torch.random.fork_rng(devices=[]):
        takes_integers = _runs(network, trial_inputs(shape, integers=True))
        are_ids = takes_integers and (looks_up_ids(network) or not _runs(network, trial_inputs(shape)))
    return {"data.integers": True} if are_ids else {}


def needs_contiguous_images(network: nn.Module, images: Tensor) -> bool:
    """Whether the network fails in the channels-last memory layout, in which convolutions are quicker."""
    if any(tensor.ndim == 5 for tensor in network.state_dict().values()):
        return True
    channels_last = copy_of(network).to(memory_format=torch.channels_last)
    return not _runs(channels_last, images.contiguous(memory_format=torch.channels_last))


def _runs(network: nn.Module, inputs: Tensor) -> bool:
    try:
        outputs_of(network, inputs)
    except TaskwiseError:
        return False
    return True


def _require_features(network: nn.Module, inputs: Tensor) -> None:
    outputs, name = outputs_of(network, inputs), type(network).__name__
    if not isinstance(outputs, Tensor):
        last = network[-1] if isinstance(network, nn.Sequential) else network
        raise TaskwiseError(
            f"An encoder returns one tensor of features, and {layer_name(network, last)} returns a "
            f"{type(outputs).__name__}. Wrap it in a module whose forward picks the features, as "
            "`self.lstm(x)[0][:, -1]` does for an LSTM."
        )
    if outputs.shape[:1] != inputs.shape[:1] or not outputs.is_floating_point():
        raise TaskwiseError(
            f"An encoder returns a row of floats for each input, and for {len(inputs)} inputs {name} returns "
            f"{outputs.dtype} of shape {tuple(outputs.shape)}. Keep the batch as the first dimension; "
            "recurrent and attention layers need batch_first=True."
        )


def _dependence_on_batch(network: nn.Module, inputs: Tensor, normalised_per_task: bool) -> str | None:
    """Why one input's features change from batch to batch, with a remedy, or None if they do not.

    The second input is encoded in the same batch twice, which shows random draws, and then among other rows.
    """
    network = copy_of(network)
    untracked = [n for n in network.modules() if isinstance(n, _BatchNorm) and n.running_mean is None]
    if normalised_per_task:  # queries will meet the support's statistics, so any fixed ones will do here
        for norm in untracked:
            norm.running_mean, norm.running_var = (
                torch.zeros(norm.num_features),
                torch.ones(norm.num_features),
            )
    first, again, moved = (
        outputs_of(network, inputs[rows])[rows.index(1)] for rows in ([0, 1, 2], [0, 1, 2], [3, 3, 1, 3])
    )
    if not _are_close(first, again):
        return (
            f"{type(network).__name__} gives other features at each call, even in evaluation mode. Pass "
            "training=self.training to functional dropout, and add noise or keep state only in training"
        )
    if _are_close(first, moved):
        return None
    if untracked and not normalised_per_task:
        return (
            f"{layer_name(network, untracked[0])} has no running statistics, so it uses the other rows'. "
            "Give it track_running_stats=True, or use LayerNorm or GroupNorm"
        )
    if time_first := [layer for layer in network.modules() if not getattr(layer, "batch_first", True)]:
        return (
            f"{layer_name(network, time_first[0])} may be taking the batch for time. Give it batch_first=True"
        )
    return (
        f"{type(network).__name__} mixes the rows of a batch. Take no mean, softmax or norm over dimension 0"
    )


def _are_close(first: Tensor, second: Tensor) -> bool:
    scale = float(first.nan_to_num().abs().max())
    return first.shape == second.shape and torch.allclose(first, second, atol=1e-3 * scale, equal_nan=True)
