"""The sampler of N-way, K-shot classification episodes."""

from collections.abc import Sequence

import numpy as np

from taskwise.compute.randomness import Keys, derive, distinct, integers
from taskwise.episodes.batch import Episodes, Side
from taskwise.episodes.members import Count, Members, bounds, group_rows


class ClassSampler:
    """Draws `ways` classes, then `shots` support and `queries` query rows of each, all without replacement.

    The episodes' inputs are row numbers. A class with too few rows gives all that it has, and keeps at least
    one for the queries. A group with too few classes gives all of them.

    Args:
        members: The row numbers of each class.
        groups: Each class's group, such as its alphabet. An episode's classes then come from one group, which
            is drawn in proportion to its number of classes.
    """

    def __init__(
        self,
        members: Sequence[np.ndarray],
        ways: Count,
        shots: Count,
        queries: int,
        groups: np.ndarray | None = None,
    ) -> None:
        self._members = Members(members)
        self._group_of = np.zeros(len(members), int) if groups is None else np.unique_inverse(groups)[1]
        self._groups = Members(group_rows(self._group_of, self._group_of.max() + 1))
        self._ways, self._shots, self._queries = bounds(ways), bounds(shots), queries

    def __call__(self, keys: Keys, numbers: np.ndarray) -> Episodes:
        group = self._group_of[integers(keys, "group", 0, len(self._group_of) - 1)]
        ways = min(self._ways[1], int(self._groups.sizes.max()))
        picks = distinct(keys, "classes", self._groups.sizes[group], ways)
        present = (picks >= 0) & (np.arange(ways) < integers(keys, "ways", *self._ways)[:, None])
        classes = self._groups.rows(group, picks)

        sizes = self._members.sizes[classes] * present
        max_shots = min(self._shots[1], int(self._members.sizes.max()))
        queries = min(self._queries, int(self._members.sizes.max()) - 1)
        shots = np.minimum(integers(keys, "shots", *self._shots)[:, None], sizes - (queries > 0)).clip(0)
        order = distinct(derive(keys[:, None], np.arange(ways)), "rows", sizes, max_shots + queries)
        support = np.where(np.arange(max_shots) < shots[..., None], order[..., :max_shots], -1)
        query = np.take_along_axis(order, shots[..., None] + np.arange(queries), -1)

        def side(positions: np.ndarray) -> Side:
            targets = np.tile(np.repeat(np.arange(ways), positions.shape[-1]), (len(keys), 1))
            rows = self._members.rows(classes, positions)
            return rows.reshape(targets.shape), targets, positions.reshape(targets.shape) >= 0

        units = group[:, None] if len(self._groups.sizes) > 1 else np.where(present, classes, -1)
        return Episodes.from_arrays(side(support), side(query), keys, present, units)
