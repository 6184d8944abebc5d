"""The row numbers of each class or task, in a form that samplers can index in one operation."""

from collections.abc import Sequence

import numpy as np

Count = int | tuple[int, int]
"""A number of ways or shots, or an inclusive range from which each episode draws that number."""


def bounds(count: Count) -> tuple[int, int]:
    """Return the smallest and the largest value that `count` allows."""
    return (count, count) if isinstance(count, int) else count


class Members:
    """A list of row numbers for each *owner*, which is a class or a task. The lists differ in length."""

    def __init__(self, lists: Sequence[np.ndarray]) -> None:
        self.sizes = np.array([len(rows) for rows in lists])
        self._starts = np.cumsum(self.sizes) - self.sizes
        self._rows = np.concatenate(lists)

    def rows(self, owners: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Look up (..., n) `positions` in the lists of (...) `owners`. Padding (-1) gives the first row."""
        return self._rows[self._starts[owners][..., None] + positions.clip(0)]


def group_rows(codes: np.ndarray, count: int) -> list[np.ndarray]:
    """Return, for each code from 0 to `count - 1`, the ascending numbers of the rows that have it."""
    ends = np.cumsum(np.bincount(codes, minlength=count))
    return np.split(np.argsort(codes, kind="stable"), ends[:-1])
