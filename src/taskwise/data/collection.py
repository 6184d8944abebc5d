"""Labelled examples as they were read, before any preprocessing."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from taskwise.episodes.members import group_rows
from taskwise.errors import listing, warn

PARTS = ("train", "val", "test")


@dataclass(frozen=True, eq=False)
class Collection:
    """One entry for each example in every array.

    Attributes:
        inputs: A DataFrame, an array, or a list of images. All take an array of row numbers as an index.
        labels: Each example's class or number.
        tasks: Each example's task, as text. Without tasks, episodes are drawn from the classes.
        groups: The group that each example's class is in, such as its alphabet.
        parts: Which of `PARTS` each example is in, where the data comes split.
        times: Each example's place in time.
        origin: The path that it was read from.
    """

    kind: Literal["images", "table", "arrays"]
    inputs: Any
    labels: np.ndarray
    tasks: np.ndarray | None = None
    groups: np.ndarray | None = None
    parts: np.ndarray | None = None
    times: np.ndarray | None = None
    origin: str | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> "Collection":
        names = ("labels", "tasks", "groups", "parts", "times")
        arrays = {name: getattr(self, name)[rows] for name in names if getattr(self, name) is not None}
        inputs = self.inputs.iloc[rows] if self.kind == "table" else self.inputs[rows]
        return replace(self, inputs=inputs, **arrays)

    @property
    def noun(self) -> str:
        return "classes" if self.tasks is None else "tasks"

    @cached_property
    def units(self) -> dict[str, np.ndarray]:
        """The rows of each task, or without tasks of each class, by name. These are held out whole."""
        names = pd.Series(self.labels if self.tasks is None else self.tasks).astype(str)
        if self.parts is not None:
            names = pd.Series(self.parts).astype(str) + "/" + names
        codes, distinct = pd.factorize(names, sort=True)
        return dict(zip(distinct, group_rows(codes, len(distinct)), strict=False))

    def only(self, units: list[str]) -> "Collection":
        return self[np.sort(np.concatenate([self.units[name] for name in units]))]

    @cached_property
    def fingerprint(self) -> str:
        """Changes when the data does, and not when it is moved."""
        digest = hashlib.sha256()
        for values in (self.labels, self.tasks, self.times):
            if values is not None:
                digest.update(
                    pd.util.hash_array(values.astype(object) if values.dtype.kind == "U" else values)
                )
        if self.kind == "table":
            digest.update(pd.util.hash_pandas_object(self.inputs, index=False).to_numpy())
        elif self.kind == "arrays":
            digest.update(np.ascontiguousarray(self.inputs).data)
        else:
            digest.update(self.inputs.fingerprint())
        return digest.hexdigest()[:16]


def warn_if_small(units: dict[str, np.ndarray], noun: str, shots: int) -> None:
    if small := [name for name, rows in units.items() if len(rows) <= shots]:
        warn(
            f"Some {noun} have too few examples for {shots} shots and a query, and give what they "
            f"have: {listing(small)}."
        )
