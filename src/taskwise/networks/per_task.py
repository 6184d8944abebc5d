"""One network, called with each task's own weights."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain
from typing import final

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.utils._pytree import tree_map

from taskwise.networks.derivatives import plain_kernels
from taskwise.networks.functional import call_perceptron, for_each_task, is_perceptron
from taskwise.networks.task_norm import Statistics, per_task_norms, task_statistics

Weights = dict[str, Tensor]


@final
class PerTask(nn.Module):
    """Runs a network, in evaluation mode, with each task's own values for its trainable weights.

    What all tasks share, the frozen weights and the buffers, is held as this module's buffers, so it is
    stored and moved with it. The network supplies only the forward pass, and is not a submodule.

    Args:
        network: The network to run. It is not copied.
        keep_running: Let batch normalisation use its running statistics, and not each task's.

    Attributes:
        network: The network, with its initial weights.
        start: Its trainable weights, by name. A weight that several layers share is listed once.
        norms: Its layers that normalise by each task's statistics.
        batched: Whether all tasks go through it at once. If that fails once, they take turns from then on.
    """

    network: nn.Module

    def __init__(self, network: nn.Module, keep_running: bool = False) -> None:
        super().__init__()
        vars(self)["network"] = network.eval()
        self.start: Weights = {name: w for name, w in network.named_parameters() if w.requires_grad}
        self.norms, self.batched = per_task_norms(network, keep_running), True
        tensors = dict(chain(network.named_parameters(), network.named_buffers()))
        stored = {id(tensor) for tensor in network.state_dict(keep_vars=True).values()}
        self._shared = {
            name: f"shared/{name.replace('.', '/')}" for name in tensors if name not in self.start
        }
        for name, slot in self._shared.items():
            self.register_buffer(slot, tensors[name].detach(), persistent=id(tensors[name]) in stored)
        self._places = places_of_tensors(network)
        self._is_perceptron = is_perceptron(network) and set(self._places) == set(self.start)
        self._takes_zeros: bool | None = None

    def forward(
        self, weights: Weights, inputs: Tensor, valid: Tensor | None, given: Statistics
    ) -> tuple[Tensor, Statistics]:
        """The (B, N, features) outputs, and the statistics that normalisation used for each task.

        Args:
            weights: A value for each name in `start`, with a leading task dimension.
            inputs: (B, N, ...) inputs.
            valid: (B, N), true for the rows that statistics are measured on. None takes rows of zeros to be
                padding.
            given: The statistics, if they are known.
        """
        if self._is_perceptron:
            return call_perceptron(self.network, weights, inputs), {}
        nonzero = inputs.flatten(2).ne(0).any(2)
        valid = nonzero if valid is None else valid
        with plain_kernels(self.network):
            if self._can_take_zeros(weights, inputs):
                return self._all_tasks(weights, inputs, valid, given)
            filled = inputs.flatten(2).where(nonzero[..., None], 1).view(inputs.shape)
            outputs, statistics = self._all_tasks(weights, filled, valid & nonzero, given)
        return outputs * nonzero[..., None], statistics

    def _can_take_zeros(self, weights: Weights, inputs: Tensor) -> bool:
        """Whether padding, which is rows of zeros, gives finite outputs. A mean over no tokens is NaN."""
        if self._takes_zeros is None:
            self._takes_zeros = False
            with suppress(Exception), torch.no_grad():
                first = {name: w[0] for name, w in weights.items()}
                zeros = inputs.new_zeros(2, *inputs.shape[2:])
                self._takes_zeros = bool(self._one_task(zeros, first, {})[0].isfinite().all())
        return self._takes_zeros

    def _all_tasks(
        self, weights: Weights, inputs: Tensor, valid: Tensor, given: Statistics
    ) -> tuple[Tensor, Statistics]:
        if self.batched:
            try:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "There is a performance drop")  # vmap loops by itself
                    return for_each_task(self._one_task, inputs, weights, given, valid)
            except (RuntimeError, TypeError, ValueError):
                self.batched = False  # if the fault is the network's own, it is raised again below
        tasks = zip(inputs, _unbound(weights, len(inputs)), _unbound(given, len(inputs)), valid, strict=True)
        return tree_map(lambda *each: torch.stack(each), *(self._without_vmap(*task) for task in tasks))

    def _without_vmap(
        self, rows: Tensor, weights: Weights, given: Statistics, valid: Tensor
    ) -> tuple[Tensor, Statistics]:
        """Run one task. Statistics are measured with padding removed, as the network may reshape its rows."""
        if given or not self.norms:
            return self._one_task(rows, weights, given)
        if not valid.any():
            return self._one_task(rows, weights, {}, valid.new_zeros(()))
        outputs, statistics = self._one_task(rows[valid], weights, {})
        if len(outputs) == len(rows):
            return outputs, statistics
        return self._one_task(rows, weights, statistics)

    def _one_task(
        self, rows: Tensor, weights: Weights, given: Statistics, valid: Tensor | None = None
    ) -> tuple[Tensor, Statistics]:
        tensors = weights | {name: getattr(self, slot) for name, slot in self._shared.items()}
        placed = {place: tensors[name] for place, name in self._places.items()}
        with task_statistics(self.norms, given, valid) as statistics:
            return functional_call(self.network, placed, (rows,), tie_weights=False), statistics


def places_of_tensors(network: nn.Module) -> dict[str, str]:
    """Map each attribute path that holds a tensor to that tensor's name in the state dict.

    A tied weight has several paths. A layer under two names counts once: swapping its weights twice would
    leave it with a task's weights afterwards.
    """
    names = {id(tensor): name for name, tensor in chain(network.named_parameters(), network.named_buffers())}
    return {
        place: names[id(tensor)]
        for path, layer in network.named_modules()
        for members in (layer.named_parameters, layer.named_buffers)
        for place, tensor in members(path, recurse=False, remove_duplicate=False)
    }


def _unbound(tensors: Mapping[str, Tensor], tasks: int) -> list[dict[str, Tensor]]:
    parts = {name: tensor.unbind() for name, tensor in tensors.items()}
    return [{name: each[task] for name, each in parts.items()} for task in range(tasks)]
