"""The sampler of forecasting episodes. The *origin* is the time at which a forecast is made."""

from collections.abc import Sequence

import numpy as np

from taskwise.compute.randomness import Keys, distinct, generator
from taskwise.episodes.batch import Episodes
from taskwise.episodes.tasks import TaskRows


class OriginSampler:
    """Draws a task's latest rows up to the origin as the support, and rows after it as the queries.

    Tasks take turns, each at every origin that it has rows after. If a task has too few rows by the origin,
    its support is its first few rows and its queries follow those. Either way, every query lies after the
    origin, and so after all that training saw. The episodes' inputs are row numbers.

    Args:
        members: The row numbers of each task. A task must have rows at two or more times, and at least one
            after the first origin.
        targets: Every row's number or class index.
        times: Every row's time.
        window: The origins in order, and the horizon: how far after its origin a query may lie.
        shots: The fewest and the most support rows of an episode.
        queries: The most queries that an episode has.
        classes: How many classes the tasks share; None in regression.
    """

    def __init__(
        self,
        members: Sequence[np.ndarray],
        targets: np.ndarray,
        times: np.ndarray,
        window: tuple[Sequence[float], float],
        shots: tuple[int, int],
        queries: int,
        classes: int | None = None,
    ) -> None:
        members = [rows[np.argsort(times[rows], kind="stable")] for rows in members]
        origins, horizon = window
        pairs = [(n, at) for n, rows in enumerate(members) for at in origins if at < times[rows[-1]]]
        self._tasks, self._turns = np.array([n for n, _ in pairs]), generator("turns").permutation(len(pairs))
        self._boundaries = np.array(
            [_boundaries(times[members[n]], at, horizon, shots[0]) for n, at in pairs]
        )
        self._members, self._queries = TaskRows(members, targets, classes), queries
        self._shots, self._length = shots[1], max(1, min(shots[1], int(self._boundaries[:, 0].max())))

    def __call__(self, keys: Keys, numbers: np.ndarray) -> Episodes:
        pair = self._turns[numbers % len(self._turns)]
        task, (end, first, last) = self._tasks[pair], self._boundaries[pair].T[..., None]
        support = (end - self._shots).clip(0) + np.arange(self._length)
        query = distinct(keys, "rows", (last - first)[:, 0], self._queries)
        support, query = np.where(support < end, support, -1), np.where(query >= 0, query + first, -1)
        return self._members.episodes(keys, task, support, query)


def _boundaries(times: np.ndarray, origin: float, horizon: float, shots: int) -> tuple[int, int, int]:
    """Return the positions in a task's sorted times where its support ends and its queries start and end."""
    end = max(np.sum(times <= origin), min(shots, np.sum(times < times[-1])))
    latest = max(origin, times[end - 1]) if end else origin
    first, last = np.searchsorted(times, [latest, latest + horizon], "right")
    return int(end), int(first), int(max(last, first + 1))
