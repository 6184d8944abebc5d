"""Labelled examples as they were read, before any preprocessing."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from taskwise.episodes.members import group_rows
from taskwise.errors import listing, warn

PARTS = ("train", "val", "test")


@dataclass(frozen=True, eq=False)
class Collection:
    """One entry for each example in every array.

    Attributes:
        kind: The name of the format that read them.
        inputs: A DataFrame, an array, a list of images, or whatever else has their `take(rows, axis=0)`.
        labels: Each example's class or number.
        tasks: Each example's task, as text. Without tasks, episodes are drawn from the classes.
        groups: The group that each example's class is in, such as its alphabet.
        parts: Which of `PARTS` each example is in, where the data comes split.
        times: Each example's place in time.
        origin: The path that it was read from.
        dated: Whether the times are dates, counted in days.
        caseless: Whether labels that differ only in letter case are one class, as typed ones in a table are.
        as_read: The same examples before their wild values were dealt with. The fingerprint is of those.
        weights: How much each example counts, if they differ.
    """

    kind: str
    inputs: Any
    labels: np.ndarray
    tasks: np.ndarray | None = None
    groups: np.ndarray | None = None
    parts: np.ndarray | None = None
    times: np.ndarray | None = None
    origin: str | None = None
    dated: bool = False
    caseless: bool = False
    as_read: "Collection | None" = None
    weights: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> "Collection":
        names = ("labels", "tasks", "groups", "parts", "times", "weights")
        arrays = {name: getattr(self, name)[rows] for name in names if getattr(self, name) is not None}
        return replace(self, inputs=self.inputs.take(rows, axis=0), as_read=None, **arrays)

    @property
    def noun(self) -> str:
        """What messages call the `units`."""
        return "classes" if self.tasks is None else "tasks"

    @cached_property
    def units(self) -> dict[str, np.ndarray]:
        """The rows of each unit, by name. A unit is held out whole, and is a task or else a class."""
        names = pd.Series(self.labels if self.tasks is None else self.tasks).astype(str)
        if self.parts is not None:
            names = pd.Series(self.parts).astype(str) + "/" + names
        codes, distinct = pd.factorize(names, sort=True)
        return dict(zip(distinct, group_rows(codes, len(distinct)), strict=False))

    def only(self, units: list[str]) -> "Collection":
        """Return the examples of these tasks or classes."""
        return self[np.sort(np.concatenate([self.units[name] for name in units]))]


def warn_if_small(units: dict[str, np.ndarray], noun: str, shots: int) -> None:
    """Name the tasks or classes that cannot give this many shots and a query."""
    if small := [name for name, rows in units.items() if len(rows) <= shots]:
        warn(
            f"Some {noun} have too few examples for {shots} shots and a query, and give what they "
            f"have: {listing(small)}."
        )
