"""A batch of episodes: tensors with a leading task dimension, and masks for uneven sizes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from taskwise.compute.devices import upload

Side = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The (inputs, targets, mask) of a batch's support, or of its queries."""

_BY_EXAMPLE = ("inputs", "targets", "mask", "times", "weights")


@dataclass(frozen=True)
class Examples:
    """Labelled examples for each of B tasks, padded to N a task.

    Attributes:
        inputs: (B, N, ...) raw inputs, features, or the numbers of rows in a pool that are yet to be loaded.
        targets: (B, N) numbers, or class indices from 0 to K - 1.
        mask: (B, N), true where there is an example.
        classes: (B, K), true where the task has that class; None in regression.
        keys: (B,) a seed for each task, for any random draws that a learner makes.
        times: (B, N) each example's time, for a method that reads a history; None if there is no order.
        weights: (B, N) how much each example counts in a fit and in a mean; None if all count the same.
    """

    inputs: Tensor
    targets: Tensor
    mask: Tensor
    classes: Tensor | None
    keys: Tensor
    times: Tensor | None = None
    weights: Tensor | None = None

    @classmethod
    def of(cls, inputs: Tensor, targets: Tensor, mask: Tensor | None = None, ways: int | None = None) -> Self:
        """Make examples from your own tensors.

        Args:
            inputs: The (B, N, ...) inputs.
            targets: The (B, N) targets. Integers are classes, and floating ones are numbers.
            mask: (B, N), true where there is an example. By default there is no padding.
            ways: The number of classes. By default it is one more than the largest target.
        """
        classes = None
        if not targets.is_floating_point():
            classes = targets.new_ones(len(targets), ways or int(targets.max()) + 1, dtype=torch.bool)
        mask = torch.ones_like(targets, dtype=torch.bool) if mask is None else mask
        keys = torch.zeros(len(targets), dtype=torch.long)
        return cls(inputs=inputs, targets=targets, mask=mask, classes=classes, keys=keys)

    def __len__(self) -> int:
        return len(self.mask)

    def __getitem__(self, tasks: Tensor | slice) -> "Examples":
        keys = self.keys[tasks.cpu() if isinstance(tasks, Tensor) else tasks]
        return replace(self._apply(lambda tensor: tensor[tasks]), keys=keys)

    @property
    def outputs(self) -> int:
        """The width of a prediction: K for classes, and 1 for regression."""
        return 1 if self.classes is None else self.classes.shape[1]

    @property
    def counts(self) -> Tensor:
        """(B, N): how much each entry counts, which is its weight, or 0 for padding."""
        return self.mask if self.weights is None else self.weights * self.mask

    def dense_targets(self) -> Tensor:
        """Return the targets as (B, N, outputs) floats: one-hot classes, or a column of numbers."""
        if self.classes is None:
            return self.targets[..., None].to(self.inputs.dtype)
        positions = torch.arange(self.outputs, device=self.targets.device)
        return (self.targets[..., None] == positions).to(self.inputs.dtype)

    def class_centres(self) -> Tensor:
        """Return each class's (B, K, d) mean input, which is NaN for a class without examples."""
        one_hot = self.dense_targets() * self.mask[..., None]
        return one_hot.mT @ self.inputs.flatten(2) / one_hot.sum(1)[..., None]

    def mean(self, values: Tensor) -> Tensor:
        """Return the (B,) weighted means of (B, N) values over each task's examples, or 0 if it has none."""
        counts = self.counts
        return (values * counts).where(self.mask, 0).sum(1) / counts.sum(1).where(self.mask.any(1), 1)

    def emptied(self) -> "Examples":
        """The same tasks, each with nothing but one row of padding."""
        first = {name: vars(self)[name][:, :1] for name in _BY_EXAMPLE if vars(self)[name] is not None}
        return replace(self, **first | {"mask": torch.zeros_like(first["mask"])})

    def map(self, function: Callable[[Tensor], Tensor]) -> "Examples":
        """Apply a function of (n, ...) rows to the inputs. Padding is not passed to it, and becomes zeros.

        The mask may stay on the CPU while the inputs are on a GPU, which avoids waiting for the device.
        """
        if bool(self.mask.all()):
            return replace(self, inputs=function(self.inputs.flatten(0, 1)).unflatten(0, self.mask.shape))
        valid = self.mask.flatten().nonzero()[:, 0]
        rows = function(self.inputs.flatten(0, 1)[upload(valid, self.inputs.device)])
        padded = rows.new_zeros(self.mask.numel(), *rows.shape[1:])
        padded = padded.index_put((upload(valid, rows.device),), rows)
        return replace(self, inputs=padded.unflatten(0, self.mask.shape))

    def to(self, device: torch.device) -> "Examples":
        """Return these examples on `device`. The keys stay on the CPU, where random numbers are drawn."""
        return self._apply(lambda tensor: upload(tensor, device))

    def _apply(self, change: Callable[[Tensor], Tensor]) -> "Examples":
        """Return a copy in which `change` has been applied to every tensor but the keys."""
        tensors = {name: value for name, value in vars(self).items() if name != "keys" and value is not None}
        return replace(self, **{name: change(tensor) for name, tensor in tensors.items()})


@dataclass(frozen=True)
class Episodes:
    """A batch of B episodes, each with a support set to learn from and queries to predict.

    Attributes:
        support: The examples to learn from.
        query: The examples to predict.
        units: (B, U) the numbers of the tasks, classes or groups that each episode was drawn from, padded
            with -1. Confidence intervals treat these as the independent samples. It is None if every episode
            is an independent task.
    """

    support: Examples
    query: Examples
    units: Tensor | None = None

    @classmethod
    def from_arrays(
        cls,
        support: Side,
        query: Side,
        keys: np.ndarray,
        classes: np.ndarray | None = None,
        units: np.ndarray | None = None,
    ) -> Self:
        """Make episodes from NumPy arrays.

        Args:
            support: The support's (inputs, targets, mask).
            query: The same for the queries.
            keys: One unsigned 64-bit seed for each episode.
            classes: (B, K), true where the task has that class; None in regression.
            units: The tasks, classes or groups that each episode was drawn from, as in `Episodes`.
        """
        present = None if classes is None else torch.from_numpy(classes)
        seeds = torch.from_numpy(keys.view(np.int64))
        first, second = (
            Examples(inputs=inputs, targets=targets, mask=mask, classes=present, keys=seeds)
            for inputs, targets, mask in (map(torch.from_numpy, side) for side in (support, query))
        )
        return cls(support=first, query=second, units=None if units is None else torch.from_numpy(units))

    def __len__(self) -> int:
        return len(self.support)

    def __getitem__(self, tasks: Tensor | slice) -> "Episodes":
        units = None if self.units is None else self.units[tasks]
        return replace(self, support=self.support[tasks], query=self.query[tasks], units=units)

    def joined(self) -> Examples:
        """Return each episode's support followed by its queries, as one set of examples."""
        support, query = vars(self.support), vars(self.query)
        names = [name for name in _BY_EXAMPLE if support[name] is not None]
        return replace(self.support, **{name: torch.cat([support[name], query[name]], 1) for name in names})

    def without_queries(self) -> "Episodes":
        """Return these episodes with only their support."""
        query = vars(self.query)
        none = {name: query[name][:, :0] for name in _BY_EXAMPLE if query[name] is not None}
        return replace(self, query=replace(self.query, **none))

    def with_inputs(self, inputs: Tensor) -> "Episodes":
        """Return these episodes with other inputs, which are given support first, as in `joined`."""
        support, query = inputs.split([self.support.mask.shape[1], self.query.mask.shape[1]], 1)
        return replace(
            self, support=replace(self.support, inputs=support), query=replace(self.query, inputs=query)
        )

    def map(self, function: Callable[[Tensor], Tensor]) -> "Episodes":
        """Apply a function of rows to the support's and the queries' inputs in one call, without padding."""
        return self.with_inputs(self.joined().map(function).inputs)

    def map_apart(self, function: Callable[[Tensor], Tensor]) -> "Episodes":
        """Apply a function of rows as `map` does, but to the support and the queries in separate calls."""
        return replace(self, support=self.support.map(function), query=self.query.map(function))

    def to(self, device: torch.device) -> "Episodes":
        """Return these episodes on `device`."""
        return replace(self, support=self.support.to(device), query=self.query.to(device))
