"""A batch of episodes: tensors with a leading task dimension, and masks for uneven sizes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from taskwise.compute.devices import upload

_BY_EXAMPLE = ("inputs", "targets", "mask", "times", "weights")


@dataclass(frozen=True)
class Examples:
    """Labelled examples for each of B tasks, padded to N a task.

    Attributes:
        inputs: (B, N, ...) raw inputs, features, or row numbers that are yet to be looked up.
        targets: (B, N) numbers, or class positions from 0 to K - 1.
        mask: (B, N), true where there is an example.
        classes: (B, K), true where the task has that class; None in regression.
        keys: (B,) seeds for whatever a learner draws at random for a task.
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
        return replace(self._each(lambda tensor: tensor[tasks]), keys=keys)

    @property
    def outputs(self) -> int:
        """How many numbers a prediction has: K for classes, 1 for regression."""
        return 1 if self.classes is None else self.classes.shape[1]

    @property
    def counts(self) -> Tensor:
        """(B, N): how much each entry counts, which is its weight, or 0 for padding."""
        return self.mask if self.weights is None else self.weights * self.mask

    def dense_targets(self) -> Tensor:
        """(B, N, outputs): the targets one-hot, or as a column, in the inputs' type."""
        if self.classes is None:
            return self.targets[..., None].to(self.inputs.dtype)
        positions = torch.arange(self.outputs, device=self.targets.device)
        return (self.targets[..., None] == positions).to(self.inputs.dtype)

    def class_centres(self) -> Tensor:
        """Return each class's (B, K, d) mean input, which is NaN for a class without examples."""
        shares = self.dense_targets() * self.mask[..., None]
        return shares.mT @ self.inputs.flatten(2) / shares.sum(1)[..., None]

    def mean(self, values: Tensor) -> Tensor:
        """(B,) means of (B, N) values over each task's examples; 0 where it has none."""
        counts = self.counts
        return (values * counts).where(self.mask, 0).sum(1) / counts.sum(1).where(self.mask.any(1), 1)

    def map(self, function: Callable[[Tensor], Tensor]) -> "Examples":
        """Pass the inputs through a function of rows. It never sees padding, which comes back as zeros.

        The mask may be on the CPU while the inputs are not. Nothing then waits for the device.
        """
        if bool(self.mask.all()):
            return replace(self, inputs=function(self.inputs.flatten(0, 1)).unflatten(0, self.mask.shape))
        places = self.mask.flatten().nonzero()[:, 0]
        rows = function(self.inputs.flatten(0, 1)[upload(places, self.inputs.device)])
        padded = rows.new_zeros(self.mask.numel(), *rows.shape[1:])
        padded = padded.index_put((upload(places, rows.device),), rows)
        return replace(self, inputs=padded.unflatten(0, self.mask.shape))

    def to(self, device: torch.device) -> "Examples":
        """These examples on that device. The keys stay on the CPU, where random numbers are drawn."""
        return self._each(lambda tensor: upload(tensor, device))

    def _each(self, change: Callable[[Tensor], Tensor]) -> "Examples":
        """Change every tensor but the keys. It goes by the fields, so that none can be forgotten."""
        tensors = {name: value for name, value in vars(self).items() if name != "keys" and value is not None}
        return replace(self, **{name: change(tensor) for name, tensor in tensors.items()})


@dataclass(frozen=True)
class Episodes:
    """B episodes: what a learner learns from, and what it is then asked.

    Attributes:
        support: The examples to learn from.
        query: The examples to predict.
        units: (B, U) which distinct tasks, classes or groups each episode was drawn from, padded with -1.
            Intervals count these. None where every episode is a task of its own.
    """

    support: Examples
    query: Examples
    units: Tensor | None = None

    @classmethod
    def from_arrays(
        cls,
        support: tuple[np.ndarray, np.ndarray, np.ndarray],
        query: tuple[np.ndarray, np.ndarray, np.ndarray],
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
            units: As the attribute of that name.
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
        """Support and then query, as one set of examples for each task."""
        support, query = vars(self.support), vars(self.query)
        names = [name for name in _BY_EXAMPLE if support[name] is not None]
        return replace(self.support, **{name: torch.cat([support[name], query[name]], 1) for name in names})

    def without_queries(self) -> "Episodes":
        """Return these episodes with only their support."""
        query = vars(self.query)
        none = {name: query[name][:, :0] for name in _BY_EXAMPLE if query[name] is not None}
        return replace(self, query=replace(self.query, **none))

    def with_inputs(self, inputs: Tensor) -> "Episodes":
        """These episodes with new inputs, laid out as in `joined`."""
        support, query = inputs.split([self.support.mask.shape[1], self.query.mask.shape[1]], 1)
        return replace(
            self, support=replace(self.support, inputs=support), query=replace(self.query, inputs=query)
        )

    def map(self, function: Callable[[Tensor], Tensor]) -> "Episodes":
        """Pass all inputs through a function of rows, in one call and without padding."""
        return self.with_inputs(self.joined().map(function).inputs)

    def map_apart(self, function: Callable[[Tensor], Tensor]) -> "Episodes":
        """As `map`, with one call for the support and another for the queries."""
        return replace(self, support=self.support.map(function), query=self.query.map(function))

    def to(self, device: torch.device) -> "Episodes":
        """These episodes on that device."""
        return replace(self, support=self.support.to(device), query=self.query.to(device))
