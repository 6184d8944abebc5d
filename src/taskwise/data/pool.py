"""Encoded examples, and the episodes that are drawn from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
import torch
from pydantic import BaseModel, Field
from torch import Tensor

from taskwise.config import EpisodeConfig
from taskwise.data.arrays import ArrayFormat
from taskwise.data.collection import Collection
from taskwise.data.images.format import ImageFormat
from taskwise.data.tables.format import TableFormat
from taskwise.data.targets import Targets
from taskwise.episodes import ClassSampler, Sampler, TaskSampler
from taskwise.episodes.families import Family, FamilySampler
from taskwise.errors import TaskwiseError, listing, warn

Format = Annotated[ArrayFormat | ImageFormat | TableFormat, Field(discriminator="kind")]


class Preprocessing(BaseModel, frozen=True):
    """All that turns users' data into a learner's numbers and back. A run stores it."""

    inputs: Format
    targets: Targets


@dataclass(frozen=True, eq=False)
class Pool:
    """Some tasks or classes, ready to be sampled. Episodes hold row numbers; `load` looks them up.

    Attributes:
        rows: The encoded inputs, perhaps memory-mapped.
        tensor: Makes the network's input from some of those.
        members: The rows of each task or class, by name.
        targets: Each row's encoded target, where there are tasks.
        groups: Each class's group.
    """

    rows: np.ndarray
    tensor: Callable[[Tensor], Tensor]
    members: dict[str, np.ndarray]
    targets: np.ndarray | None = None
    classes: int | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None

    @classmethod
    def of(cls, data: Collection, preprocessing: Preprocessing) -> Self:
        rows, unreadable = preprocessing.inputs.encode(data.inputs)
        members = data.units
        if unreadable:
            warn_of_unreadable(data, unreadable)
            kept = {name: np.setdiff1d(own, list(unreadable)) for name, own in members.items()}
            members = {name: own for name, own in kept.items() if len(own) > 1}
            if len(members) < 2:
                raise TaskwiseError("Fewer than two classes have two readable images. Save them as PNG or JPEG.")
        tensor = preprocessing.inputs.tensor
        if data.tasks is None:
            groups = None if data.groups is None else data.groups[[own[0] for own in members.values()]]
            return cls(rows, tensor, members, groups=groups)
        if data.times is not None:
            members = _with_a_future(members, data.times)
        targets = preprocessing.targets
        classes = None if targets.classes is None else len(targets.classes)
        return cls(rows, tensor, members, targets.encode(data.labels), classes, times=data.times)

    def only(self, names: list[str]) -> "Pool":
        wanted = set(names)
        kept = np.array([name in wanted for name in self.members])
        members = {name: rows for name, rows in self.members.items() if name in wanted}
        return replace(self, members=members, groups=None if self.groups is None else self.groups[kept])

    def sampler(self, shape: EpisodeConfig) -> Sampler:
        members = list(self.members.values())
        shots = (shape.shots if shape.fewest_shots is None else shape.fewest_shots, shape.shots)
        if self.targets is not None:
            return TaskSampler(members, self.targets, shots, shape.queries, self.classes, self.times)
        if len(members) < 2:
            raise TaskwiseError(f"An episode needs two classes, and there is only {listing(self.members)}.")
        ways = (shape.fewest_ways or shape.ways, shape.ways)
        if not shape.within_group or self.groups is None:
            return ClassSampler(members, ways, shots, shape.queries)
        _, group, sizes = np.unique(self.groups, return_inverse=True, return_counts=True)
        kept = np.flatnonzero(sizes[group] > 1)
        if not len(kept):
            raise TaskwiseError("No group has two classes, so no episode fits in one. Drop --within-group.")
        return ClassSampler([members[n] for n in kept], ways, shots, shape.queries, group[kept])

    def raw(self, rows: Tensor, device: torch.device) -> Tensor:
        return torch.from_numpy(self.rows[rows.numpy()]).to(device)

    def load(self, rows: Tensor, device: torch.device) -> Tensor:
        return self.tensor(self.raw(rows, device))

    def warn_if_small(self, shape: EpisodeConfig) -> None:
        """Name what cannot fill an episode of this shape. The samplers use what it has."""
        noun = "classes" if self.targets is None else "tasks"
        small = [name for name, rows in self.members.items() if len(rows) <= shape.shots]
        if small:
            warn(
                f"{len(small)} {noun} have too few examples for {shape.shots} shots and a query, and give "
                f"what they have: {listing(small)}."
            )
        if self.targets is None and len(self.members) < shape.ways:
            warn(f"There are only {len(self.members)} classes, so episodes have that many ways, not {shape.ways}.")


@dataclass(frozen=True)
class FamilyPool:
    """A synthetic family in a pool's place. Its episodes hold their inputs themselves."""

    family: Family

    def sampler(self, shape: EpisodeConfig) -> Sampler:
        return FamilySampler(self.family, shape.shots, shape.queries, shape.fewest_shots)

    def load(self, rows: Tensor, device: torch.device) -> Tensor:
        return rows.to(device)


AnyPool = Pool | FamilyPool


def warn_of_unreadable(data: Collection, unreadable: dict[int, str]) -> None:
    named = (f"{data.inputs.name(row)} ({cause})" for row, cause in unreadable.items())
    warn(f"Skipped {len(unreadable)} unreadable images: {listing(named)}.")


def _with_a_future(members: dict[str, np.ndarray], times: np.ndarray) -> dict[str, np.ndarray]:
    kept = {name: rows for name, rows in members.items() if np.ptp(times[rows]) > 0}
    if not kept:
        raise TaskwiseError("No task has rows at two different times. Check the --order column.")
    if len(kept) < len(members):
        warn(f"Left out tasks whose rows all have one time: {listing(n for n in members if n not in kept)}.")
    return kept
