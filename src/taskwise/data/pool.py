"""Encoded examples, and the episodes that are drawn from them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from taskwise.compute.devices import upload
from taskwise.config import EpisodeConfig
from taskwise.data.arrays.format import ArrayFormat
from taskwise.data.base import Format
from taskwise.data.collection import Collection, warn_if_small
from taskwise.data.preprocessing import Preprocessing
from taskwise.data.trials import successes
from taskwise.episodes import FAMILIES, ClassSampler, Episodes, Sampler, TaskSampler
from taskwise.episodes.families import Family, FamilySampler
from taskwise.episodes.origins import OriginSampler, Window
from taskwise.errors import TaskwiseError, listing, warn


@dataclass(frozen=True, eq=False)
class Pool:
    """Some tasks or classes, ready to be sampled. Episodes hold row numbers; `load` looks them up.

    Attributes:
        rows: The encoded inputs, perhaps memory-mapped.
        format: What made them, and makes the network's input from them.
        members: The rows of each task or class, by name.
        targets: Each row's encoded target, where there are tasks.
        classes: How many classes the tasks share, if they do.
        groups: Each class's group.
        times: Each row's place in time.
        window: Where it is set, episodes are forecasts from its origin.
    """

    rows: np.ndarray
    format: Format
    members: dict[str, np.ndarray]
    targets: np.ndarray | None = None
    classes: int | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    window: Window | None = None

    @classmethod
    def of(cls, data: Collection, preprocessing: Preprocessing) -> Self:
        """Encode the examples, less any that cannot be read."""
        encoded, members = preprocessing.encode(data), data.units
        rows = encoded.rows
        if encoded.unreadable:
            kept = {name: np.setdiff1d(unit, list(encoded.unreadable)) for name, unit in members.items()}
            members = {name: unit for name, unit in kept.items() if len(unit) > 1}
            if len(members) < 2:
                raise TaskwiseError(
                    f"Fewer than two classes have two readable {data.format.noun}. Replace the skipped ones."
                )
        if data.tasks is None:
            groups = None if data.groups is None else data.groups[[unit[0] for unit in members.values()]]
            return cls(rows, preprocessing.inputs, members, groups=groups)
        if data.times is not None:
            members = _with_a_future(members, data.times)
        targets = preprocessing.targets
        classes = None if targets.classes is None else len(targets.classes)
        codes = targets.encode(data.labels)
        if targets.goal is not None:
            members, codes = successes(members, codes)
        return cls(rows, preprocessing.inputs, members, codes, classes, times=data.times)

    def only(self, names: list[str]) -> "Pool":
        """The same pool with only these tasks or classes as its members."""
        wanted = set(names)
        kept = np.array([name in wanted for name in self.members])
        members = {name: rows for name, rows in self.members.items() if name in wanted}
        return replace(self, members=members, groups=None if self.groups is None else self.groups[kept])

    def past(self, window: Window | None) -> "Pool":
        """What a forecast may train on: the rows up to the origin. Without a window, that is all of them."""
        if window is None or (times := self.times) is None:
            return self
        early = {name: rows[times[rows] <= window.origin] for name, rows in self.members.items()}
        return replace(
            self, members={n: rows for n, rows in early.items() if len(rows) and np.ptp(times[rows])}
        )

    def future(self, window: Window | None) -> "Pool":
        """What a forecast is tested on: the tasks that go on after the origin. Without a window, all."""
        if window is None or (times := self.times) is None:
            return self
        members = {name: rows for name, rows in self.members.items() if times[rows].max() > window.origin}
        return replace(self, members=members, window=window)

    def horizons(self, episodes: Episodes) -> Tensor:
        """(B, Q): how far each query of a forecast lies past its support or, without one, past the origin."""
        assert self.times is not None and self.window is not None
        times, support = torch.from_numpy(self.times), episodes.support
        latest = times[support.inputs].masked_fill(~support.mask, -torch.inf).amax(1, keepdim=True)
        return times[episodes.query.inputs] - latest.nan_to_num(neginf=self.window.origin)

    def thinned(self, most: int) -> "Pool":
        """With at most that many evenly spaced rows of each task or class."""
        spaced = {
            n: np.linspace(0, len(r) - 1, min(most, len(r))).astype(int) for n, r in self.members.items()
        }
        return replace(self, members={name: self.members[name][places] for name, places in spaced.items()})

    @property
    def used(self) -> np.ndarray:
        """The rows that belong to a member, in order."""
        return np.sort(np.concatenate(list(self.members.values())))

    def with_rows(self, rows: np.ndarray) -> "Pool":
        """The same pool with other inputs, such as features: one for each of the `used` rows."""
        used = self.used
        members = {name: np.searchsorted(used, unit) for name, unit in self.members.items()}
        targets, times = (None if values is None else values[used] for values in (self.targets, self.times))
        plain = ArrayFormat(shape=rows.shape[1:])
        return replace(self, rows=rows, format=plain, members=members, targets=targets, times=times)

    def sampler(self, shape: EpisodeConfig) -> Sampler:
        """What draws episodes of this shape."""
        members = list(self.members.values())
        shots = (shape.shots if shape.fewest_shots is None else shape.fewest_shots, shape.shots)
        if self.targets is not None and self.times is not None and self.window is not None:
            return OriginSampler(
                members, self.targets, self.times, self.window, shape.shots, shape.queries, self.classes
            )
        if self.targets is not None:
            return TaskSampler(
                members,
                self.targets,
                shots,
                shape.queries,
                self.classes,
                self.times,
                shape.opening,
            )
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
        """The encoded inputs at these row numbers, on that device."""
        return upload(torch.from_numpy(self.rows[rows.numpy()]), device)

    def load(self, rows: Tensor, device: torch.device) -> Tensor:
        """The inputs at these row numbers, as the encoder takes them."""
        return self.format.tensor(self.raw(rows, device))

    def warn_if_small(self, shape: EpisodeConfig) -> None:
        """Name what cannot fill an episode of this shape. The samplers use what it has."""
        warn_if_small(self.members, "classes" if self.targets is None else "tasks", shape.shots)
        if self.targets is None and len(self.members) < shape.ways:
            warn(
                f"With only {len(self.members)} classes, episodes have that many ways, and not {shape.ways}."
            )


@dataclass(frozen=True)
class FamilyPool:
    """A synthetic family in a pool's place. Its episodes hold their inputs themselves."""

    name: str

    @property
    def origin(self) -> str:
        """A family is found again by its name."""
        return self.name

    @property
    def fingerprint(self) -> str:
        """A family never changes, so its name will do."""
        return self.name

    @property
    def family(self) -> Family:
        """The curves that episodes are drawn from."""
        return FAMILIES[self.name]

    def sampler(self, shape: EpisodeConfig) -> Sampler:
        """What draws episodes of this shape."""
        return FamilySampler(self.family, shape.shots, shape.queries, shape.fewest_shots)

    def load(self, rows: Tensor, device: torch.device) -> Tensor:
        """The inputs as they are, on that device."""
        return rows.to(device)


AnyPool = Pool | FamilyPool


def _with_a_future(members: dict[str, np.ndarray], times: np.ndarray) -> dict[str, np.ndarray]:
    kept = {name: rows for name, rows in members.items() if np.ptp(times[rows]) > 0}
    if not kept:
        raise TaskwiseError("No task has rows at two different times. Check the --order column.")
    if len(kept) < len(members):
        warn(f"Left out tasks whose rows all have one time: {listing(n for n in members if n not in kept)}.")
    return kept
