"""Encoded examples, grouped into the tasks or classes that episodes are drawn from."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from taskwise.compute.devices import upload
from taskwise.data.arrays.format import ArrayFormat
from taskwise.data.base import Format
from taskwise.data.collection import Collection
from taskwise.data.formats import format_of
from taskwise.data.preprocessing import Preprocessing
from taskwise.data.rows import Rows
from taskwise.errors import TaskwiseError


@dataclass(frozen=True, eq=False)
class Pool:
    """Some tasks or classes, ready to be sampled. Episodes hold row numbers, and `load` looks them up.

    Attributes:
        rows: The encoded examples. They have targets if there are tasks, and none if members are classes.
        format: What encoded the inputs, and makes the network's input from them.
        members: The row numbers of each task or class, by name.
        classes: How many classes the tasks share, if they do.
        groups: Each class's group, such as its alphabet.
    """

    rows: Rows
    format: Format
    members: dict[str, np.ndarray]
    classes: int | None = None
    groups: np.ndarray | None = None

    @classmethod
    def of(cls, data: Collection, preprocessing: Preprocessing) -> Self:
        """Encode the examples, and leave those that have a problem out of the members."""
        rows, members, likelihood = preprocessing.encode(data), data.units, preprocessing.targets
        if rows.problems:
            kept = {name: np.setdiff1d(unit, list(rows.problems)) for name, unit in members.items()}
            members = {name: unit for name, unit in kept.items() if len(unit) > 1}
            if len(members) < min(2, len(kept)):
                raise TaskwiseError(
                    f"Too few {data.noun} have two readable {format_of(data).noun}. Replace the skipped ones."
                )
        if data.tasks is None:
            groups = None if data.groups is None else data.groups[[unit[0] for unit in members.values()]]
            return cls(rows, preprocessing.inputs, members, groups=groups)
        rows = replace(rows, targets=likelihood.encode(data.labels))
        return cls(rows, preprocessing.inputs, members, len(likelihood.classes or ()) or None)

    @classmethod
    def of_inputs(cls, features: np.ndarray, format: Format) -> Self:
        """Make a pool of one member from encoded inputs, so that they can be passed through an encoder."""
        return cls(Rows(features), format, {"": np.arange(len(features))})

    def only(self, names: list[str]) -> "Pool":
        """Return the same pool with only these tasks or classes as its members."""
        wanted = set(names)
        kept = np.array([name in wanted for name in self.members], bool)
        members = {name: rows for name, rows in self.members.items() if name in wanted}
        return replace(self, members=members, groups=None if self.groups is None else self.groups[kept])

    def thinned(self, most: int) -> "Pool":
        """Return the same pool with at most that many evenly spaced rows of each task or class."""
        spaced = {
            n: np.linspace(0, len(r) - 1, min(most, len(r))).astype(int) for n, r in self.members.items()
        }
        return replace(self, members={name: self.members[name][places] for name, places in spaced.items()})

    @property
    def sizes(self) -> np.ndarray:
        """How many rows each member has."""
        return np.array([len(rows) for rows in self.members.values()])

    @property
    def used(self) -> np.ndarray:
        """The numbers of the rows that belong to a member, in order."""
        return np.sort(np.concatenate(list(self.members.values())))

    def with_features(self, features: np.ndarray) -> "Pool":
        """Return a pool of only the `used` rows, with these features and their tasks' positions."""
        used, tasks = self.used, np.zeros(len(features), int)
        members = {name: np.searchsorted(used, unit) for name, unit in self.members.items()}
        tasks[np.concatenate(list(members.values()))] = np.repeat(np.arange(len(members)), self.sizes)
        rows = self.rows.with_features(np.empty((len(self.rows), 0)))[used]
        rows = replace(rows, features=features, tasks=tasks)
        return replace(self, rows=rows, format=ArrayFormat(shape=features.shape[1:]), members=members)

    def compact(self) -> "Pool":
        """Return a pool of only the `used` rows, numbered from 0."""
        return replace(self.with_features(self.rows.features[self.used]), format=self.format)

    def raw(self, rows: Tensor, device: torch.device) -> Tensor:
        """Return the encoded inputs at these row numbers, on that device."""
        return upload(torch.from_numpy(self.rows.features[rows.numpy()]), device)

    def load(self, rows: Tensor, device: torch.device) -> Tensor:
        """Return the inputs at these row numbers, as the encoder takes them."""
        return self.format.tensor(self.raw(rows, device))


@dataclass(frozen=True)
class FamilyPool:
    """A synthetic family in a pool's place. Its episodes hold their inputs themselves."""

    name: str

    @property
    def origin(self) -> str:
        """A family is found again by its name."""
        return self.name


AnyPool = Pool | FamilyPool
