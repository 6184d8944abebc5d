"""What a run with a goal is trained on."""

from dataclasses import replace

import numpy as np
import torch

from taskwise.data.collection import Collection
from taskwise.data.pool import Pool
from taskwise.data.trials import normal_ranks


def ranked(pool: Pool, data: Collection) -> Pool:
    """The pool of `data` with normal ranks for its scores, and with its failed trials in last place.

    Each task then counts the same, whatever its scale.
    """
    ranks = np.zeros(len(data), np.float32)
    for rows in data.units.values():
        ranks[rows] = normal_ranks(torch.from_numpy(data.labels[rows].astype(float)))
    return replace(pool, members=data.units, targets=ranks)
