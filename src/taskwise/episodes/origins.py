"""Episodes of a forecast: the latest rows up to an origin, and queries after it."""

from collections.abc import Sequence

import numpy as np

from taskwise.compute.randomness import Keys, distinct, generator
from taskwise.episodes.batch import Episodes
from taskwise.episodes.members import Members


class OriginSampler:
    """Takes the tasks in turn. The support is a task's last rows up to the origin, and the queries follow.

    A task with too few rows by then gives its first few, and is asked about what follows those. Either
    way, no query lies at a time that training saw. The episodes' inputs are row numbers.

    Args:
        members: The rows of each task. Each has rows at two times, and one of them after the origin.
        targets: Every row's number or class position.
        times: Every row's place in time.
        window: The origin, and how far ahead the queries may lie.
        shots: The fewest and the most support rows of an episode.
        queries: The most queries that an episode has.
        classes: How many classes the tasks share; None in regression.
    """

    def __init__(
        self,
        members: Sequence[np.ndarray],
        targets: np.ndarray,
        times: np.ndarray,
        window: tuple[float, float],
        shots: tuple[int, int],
        queries: int,
        classes: int | None = None,
    ) -> None:
        members = [rows[np.argsort(times[rows], kind="stable")] for rows in members]
        self._places = np.array([_places(times[rows], *window, shots[0]) for rows in members])
        self._members, self._targets, self._classes = Members(members), targets, classes
        self._turns, self._queries = generator("turns").permutation(len(members)), queries
        self._shots, self._length = shots[1], max(1, min(shots[1], int(self._places[:, 0].max())))

    def __call__(self, keys: Keys, numbers: np.ndarray) -> Episodes:
        task = self._turns[numbers % len(self._turns)]
        cut, first, last = self._places[task].T[..., None]
        support = (cut - self._shots).clip(0) + np.arange(self._length)
        query = distinct(keys, "rows", (last - first)[:, 0], self._queries)

        def side(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            rows = self._members.rows(task, positions)
            return rows, self._targets[rows], positions >= 0

        sides = side(np.where(support < cut, support, -1)), side(np.where(query >= 0, query + first, -1))
        classes = None if self._classes is None else np.ones((len(keys), self._classes), bool)
        return Episodes.from_arrays(*sides, keys, classes, task[:, None])


def _places(times: np.ndarray, origin: float, horizon: float, shots: int) -> tuple[int, int, int]:
    """Find, among one task's sorted times, where its support ends and where its queries begin and end."""
    cut = max(np.sum(times <= origin), min(shots, np.sum(times < times[-1])))
    latest = max(origin, times[cut - 1]) if cut else origin
    first, last = np.searchsorted(times, [latest, latest + horizon], "right")
    return int(cut), int(first), int(max(last, first + 1))
