"""Packing many tasks of uneven sizes into a few padded batches, and gathering the batches' results."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import torch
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


def gathered(batches: Iterable[tuple[np.ndarray, dict[str, Tensor]]], count: int) -> dict[str, Tensor]:
    """Gather the tensors that each batch gives for its tasks into tensors for all `count` tasks.

    Shapes differ where a learner keeps a row for each support example, so they are padded with zeros. Each
    batch is copied as it comes, since holding them all would double the memory that is needed.
    """
    wholes: dict[str, Tensor] = {}
    for tasks, tensors in batches:
        for name, part in tensors.items():
            whole = wholes.get(name, part[:0])
            shape = (count, *map(max, whole.shape[1:], part.shape[1:]))
            if whole.shape != shape:
                wholes[name] = part.new_zeros(shape)
                wholes[name][tuple(map(slice, whole.shape))] = whole
            filled = wholes[name][(slice(count), *map(slice, part.shape[1:]))]
            filled[torch.from_numpy(tasks)] = part
    return wholes
