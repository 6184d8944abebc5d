"""The sampler of episodes that each come from one named task, such as a patient, a shop or a school."""

from collections.abc import Sequence

import numpy as np

from taskwise.compute.randomness import Keys, distinct, generator, integers, uniform
from taskwise.episodes.batch import Episodes, Side
from taskwise.episodes.members import Count, Members, bounds


class TaskRows(Members):
    """The rows of each task, with every row's target and the number of shared classes, if any."""

    def __init__(self, members: Sequence[np.ndarray], targets: np.ndarray, classes: int | None) -> None:
        super().__init__(members)
        self._targets, self._classes = targets, classes
        self._turns = generator("turns").permutation(len(members))

    def in_turn(self, numbers: np.ndarray) -> np.ndarray:
        """Return each episode number's task. Episodes cycle through the tasks in a fixed random order."""
        return self._turns[numbers % len(self._turns)]

    def episodes(self, keys: Keys, task: np.ndarray, support: np.ndarray, query: np.ndarray) -> Episodes:
        """Make episodes from (B, n) positions in the (B,) tasks' lists of rows, where -1 is padding."""

        def side(positions: np.ndarray) -> Side:
            rows = self.rows(task, positions)
            return rows, self._targets[rows], positions >= 0

        classes = None if self._classes is None else np.ones((len(keys), self._classes), bool)
        return Episodes.from_arrays(side(support), side(query), keys, classes, task[:, None])


class TaskSampler:
    """Draws each episode's support and queries from one task. Tasks take turns, so each counts the same.

    The episodes' inputs are row numbers. A task with too few rows gives all that it has, and keeps at least
    one for the queries. With classes, `shots` counts all rows and not rows per class, so a support may lack a
    class.

    Args:
        members: The row numbers of each task.
        targets: Every row's number or class index.
        shots: The number of support rows in an episode, or the range from which that is drawn.
        queries: The most queries that an episode has.
        classes: How many classes the tasks share; None in regression.
        times: Every row's time. If given, the support is a stretch of consecutive rows, and the queries are
            strictly later.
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
            # For each row, the position of its task's first strictly later row.
            self._later = Members([np.searchsorted(times[rows], times[rows], "right") for rows in members])
            # For each task, how many rows precede its last time. Only those may be in a support.
            self._early = np.array([np.searchsorted(times[rows], times[rows[-1]]) for rows in members])
        self._members = TaskRows(members, targets, classes)
        self._shots, self._queries, self._opening = bounds(shots), queries, opening

    def __call__(self, keys: Keys, numbers: np.ndarray) -> Episodes:
        task = self._members.in_turn(numbers)
        sizes = self._members.sizes[task]
        max_shots = max(1, min(self._shots[1], int(self._members.sizes.max())))
        shots = np.minimum(integers(keys, "shots", *self._shots), sizes - (self._queries > 0))
        if self._later is None:
            order = distinct(keys, "rows", sizes, max_shots + self._queries)
            support = order[:, :max_shots]
            query = np.take_along_axis(order, shots[:, None] + np.arange(self._queries), 1)
        else:
            shots = np.minimum(shots, self._early[task])
            start = integers(keys, "start", 0, self._early[task] - shots)
            start = np.where(uniform(keys, "opening") < self._opening, 0, start)
            support = start[:, None] + np.arange(max_shots)
            first = np.where(shots > 0, self._later.rows(task, (start + shots - 1)[:, None])[:, 0], 0)
            query = distinct(keys, "rows", sizes - first, self._queries)
            query = np.where(query >= 0, query + first[:, None], -1)
        support = np.where(np.arange(max_shots) < shots[:, None], support, -1)
        return self._members.episodes(keys, task, support, query)
