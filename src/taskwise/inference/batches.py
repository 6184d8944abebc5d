"""Packing many tasks of uneven sizes into a few padded batches, and joining the batches' results."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from torch import Tensor

from taskwise.episodes.members import Members


def padded(
    members: Sequence[np.ndarray], most_tasks: Callable[[int], int]
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield batches of tasks, each as (B,) task indices, their (B, N) row numbers, and the (B, N) mask.

    `members` lists each task's rows. Tasks of similar sizes are batched together, to keep padding small. B is
    at most `most_tasks(N)`, but at least 1. An empty task gets one row of padding.
    """
    lists = Members([*members, np.zeros(1, int)])
    order = np.argsort(-lists.sizes[:-1], kind="stable")
    while len(order):
        length = max(1, int(lists.sizes[order[0]]))
        tasks, order = np.split(order, [max(1, most_tasks(length))])
        mask = np.arange(length) < lists.sizes[tasks, None]
        yield tasks, lists.rows(tasks, np.where(mask, np.arange(length), -1)), mask


def joined(batches: Sequence[Tensor]) -> Tensor:
    """Concatenate tensors along the task dimension, padding every other dimension with zeros.

    Their shapes differ where a learner keeps a row for each support example.
    """
    shape = np.max([batch.shape[1:] for batch in batches], 0).astype(int)
    whole, start = batches[0].new_zeros(sum(map(len, batches)), *shape), 0
    for batch in batches:
        whole[(slice(start, start + len(batch)), *map(slice, batch.shape[1:]))] = batch
        start += len(batch)
    return whole
