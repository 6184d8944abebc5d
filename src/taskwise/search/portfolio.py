"""The first trials of a search: a portfolio of rows, among which every past task has a good one."""

from collections.abc import Iterator

import torch
from torch import Tensor

from taskwise.search.state import Pick

_LEAST_GAIN = 0.003  # in normal ranks; a near copy of an earlier pick gains less than this


def portfolio(candidates: Tensor, tried: Tensor) -> Iterator[Pick]:
    """Greedily maximise the mean over past tasks of the best rank among the picks, until it stalls.

    A pick's score is the rise in that mean.

    >>> past = torch.tensor([[1.0, 1.0], [1.0, 0.9], [-1.0, 2.0]])
    >>> [pick.position for pick in portfolio(past, past[:0])]
    [0, 2]

    Args:
        candidates: (n, tasks) each candidate's normal rank on each past task, where larger is better.
        tried: (N, tasks) the same for the rows that have been tried.
    """
    best = tried.amax(0) if len(tried) else candidates.amin(0)
    while True:
        gain, position = (candidates - best).clamp_min(0).mean(1).max(0)
        if gain < _LEAST_GAIN:
            return
        yield Pick(int(position), "portfolio", float(gain))
        best = torch.maximum(best, candidates[position])
