"""Episodes of one named task each: a patient, a shop, a school."""

from collections.abc import Sequence

import numpy as np

from taskwise.compute.randomness import Keys, distinct, generator, integers, uniform
from taskwise.episodes.batch import Episodes
from taskwise.episodes.members import Count, Members, bounds


class TaskSampler:
    """Takes the tasks in turn, so that each counts the same, and draws support and query rows from one.

    The episodes' inputs are row numbers. A task with too few rows gives what it has, keeping one for the
    queries. With classes, `shots` counts rows and not rows per class, so a support set may lack a class.

    Args:
        members: The rows of each task.
        targets: Every row's number or class position.
        shots: How many support rows an episode has, or the range that it draws that from.
        queries: The most queries that an episode has.
        classes: How many classes the tasks share; None in regression.
        times: Every row's place in time. The support is then a run of consecutive rows, and the queries
            are strictly later.
        opening: With `times`, the share of episodes whose support begins at its task's first row.
    """

    def __init__(
        self,
        members: Sequence[np.ndarray],
        targets: np.ndarray,
        shots: Count,
        queries: int,
        classes: int | None = None,
        times: np.ndarray | None = None,
        opening: float = 0.0,
    ) -> None:
        self._later = None
        if times is not None:
            members = [rows[np.argsort(times[rows], kind="stable")] for rows in members]
            self._later = Members([np.searchsorted(times[rows], times[rows], "right") for rows in members])
            self._early = np.array([np.searchsorted(times[rows], times[rows[-1]]) for rows in members])
        self._members, self._targets, self._classes = Members(members), targets, classes
        self._turns = generator("turns").permutation(len(members))
        self._shots, self._queries = bounds(shots), queries
        self._opening = opening

    def __call__(self, keys: Keys, numbers: np.ndarray) -> Episodes:
        task = self._turns[numbers % len(self._turns)]
        sizes = self._members.sizes[task]
        most = max(1, min(self._shots[1], int(self._members.sizes.max())))
        shots = np.minimum(integers(keys, "shots", *self._shots), sizes - (self._queries > 0))
        if self._later is None:
            order = distinct(keys, "rows", sizes, most + self._queries)
            support = order[:, :most]
            query = np.take_along_axis(order, shots[:, None] + np.arange(self._queries), 1)
        else:
            shots = np.minimum(shots, self._early[task])
            start = integers(keys, "start", 0, self._early[task] - shots)
            start = np.where(uniform(keys, "opening") < self._opening, 0, start)
            support = start[:, None] + np.arange(most)
            first = np.where(shots > 0, self._later.rows(task, (start + shots - 1)[:, None])[:, 0], 0)
            query = distinct(keys, "rows", sizes - first, self._queries)
            query = np.where(query >= 0, query + first[:, None], -1)
        support = np.where(np.arange(most) < shots[:, None], support, -1)

        def side(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            rows = self._members.rows(task, positions)
            return rows, self._targets[rows], positions >= 0

        classes = None if self._classes is None else np.ones((len(keys), self._classes), bool)
        return Episodes.from_arrays(side(support), side(query), keys, classes, task[:, None])
