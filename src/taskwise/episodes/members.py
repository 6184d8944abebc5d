"""Which rows belong to which class or task."""

from collections.abc import Sequence

import numpy as np

Count = int | tuple[int, int]
"""A number of ways or shots, or an inclusive range that each episode draws its own from."""


def bounds(count: Count) -> tuple[int, int]:
    """The least and the most that a count may be."""
    return (count, count) if isinstance(count, int) else count


class Members:
    """Ragged lists of row numbers, indexed without a Python loop."""

    def __init__(self, lists: Sequence[np.ndarray]) -> None:
        self.sizes = np.array([len(rows) for rows in lists])
        self._starts = np.cumsum(self.sizes) - self.sizes
        self._rows = np.concatenate(lists)

    def rows(self, owners: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """The rows at `positions` (..., n) in the lists of `owners` (...). Position -1 is padding."""
        return self._rows[self._starts[owners][..., None] + positions.clip(0)]


def group_rows(codes: np.ndarray, count: int) -> list[np.ndarray]:
    """For each code from 0 to `count - 1`, the rows that have it, in order."""
    ends = np.cumsum(np.bincount(codes, minlength=count))
    return np.split(np.argsort(codes, kind="stable"), ends[:-1])
