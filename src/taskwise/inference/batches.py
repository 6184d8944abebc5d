"""Many tasks of uneven sizes as a few padded batches."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from torch import Tensor

from taskwise.episodes.members import Members


def padded(
    members: Sequence[np.ndarray], most_tasks: Callable[[int], int]
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield which tasks (B,), their rows (B, N) and the mask, with B at most `most_tasks(N)` unless it is 1.

    Tasks of like sizes go together, so that little is padding. An empty task gets one padded row.
    """
    lists = Members([*members, np.zeros(1, int)])
    order = np.argsort(-lists.sizes[:-1], kind="stable")
    while len(order):
        length = max(1, int(lists.sizes[order[0]]))
        tasks, order = np.split(order, [max(1, most_tasks(length))])
        mask = np.arange(length) < lists.sizes[tasks, None]
        yield tasks, lists.rows(tasks, np.where(mask, np.arange(length), -1)), mask


def joined(batches: Sequence[Tensor]) -> Tensor:
    """Batches of tasks as one. A learner that keeps a row for each example has them padded with zeros."""
    shape = np.max([batch.shape[1:] for batch in batches], 0).astype(int)
    whole, start = batches[0].new_zeros(sum(map(len, batches)), *shape), 0
    for batch in batches:
        whole[(slice(start, start + len(batch)), *map(slice, batch.shape[1:]))] = batch
        start += len(batch)
    return whole
