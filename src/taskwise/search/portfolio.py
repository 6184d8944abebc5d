"""The first trials of a search: a portfolio of rows, among which every past task has a good one."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from taskwise.compute.randomness import generator
from taskwise.encoders.history import History
from taskwise.search.improvement import log_hypervolume_improvement
from taskwise.search.surrogates import Process, Surrogate

SHORTEST, _LONGEST = 3, 10
"""Fewer scores than the shortest portfolio's say too little about a task to guide a search."""

LEAST_GAIN = 0.003
"""A near copy of an earlier pick gains less than this."""

_REHEARSED_TASKS, _DIRECTIONS = 24, 16
_EARNED: WeakKeyDictionary[History, int] = WeakKeyDictionary()


def utilities(past_ranks: Sequence[Tensor]) -> Tensor:
    """Return what each of n rows is worth in each of C cases. A portfolio is worth the mean of its maxima.

    With one objective, a case is a past task, and the worth is the row's normal rank. With M objectives it is
    a task and a direction λ, and the worth is (min Φ(rank) / λ)^M. The portfolio's is then in proportion to
    its hypervolume (Zhang and Golovin, 2020).

    Args:
        past_ranks: For each objective, the rows' (n, past tasks) normal ranks.
    """
    if len(past_ranks) == 1:
        return past_ranks[0]
    tasks = min(ranks.shape[1] for ranks in past_ranks)
    shares = torch.special.ndtr(torch.stack([ranks[:, :tasks] for ranks in past_ranks], 2))
    drawn = np.abs(generator("directions").normal(size=(_DIRECTIONS, tasks, len(past_ranks))))
    directions = torch.nn.functional.normalize(torch.from_numpy(drawn).float(), dim=2)
    return (shares[:, None] / directions).amin(3).pow(len(past_ranks)).flatten(1)


def gains(candidates: Tensor, best: Tensor) -> Tensor:
    """Return how much each of the (n, C) candidates would add to a portfolio with these (C,) maxima.

    >>> gains(torch.tensor([[1.0, 0.5], [-1.0, 2.0]]), torch.tensor([1.0, 1.0])).tolist()
    [0.0, 0.5]
    """
    return (candidates - best).clamp_min(0).mean(1)


def earned_length(surrogate: Surrogate) -> int:
    """Return for how many trials the portfolio pays, as the past tasks say when each is held out in turn."""
    if not isinstance(surrogate, Process) or (history := surrogate.history) is None:
        return SHORTEST
    if history not in _EARNED:
        _EARNED[history] = _rehearsed_length(surrogate, history)
    return _EARNED[history]


def _rehearsed_length(process: Process, history: History) -> int:
    """Follow the other tasks' portfolio on each past task, until the process's next pick would gain more."""
    features = history(history.anchors).cpu()
    ranks, settings = process.past_ranks(features), process.settings(features)
    if (tasks := ranks.shape[1]) < 3:
        return SHORTEST
    # The history's ranks are smoothed, which would flatter the process.
    noise = process.prior["noise"].max() * torch.from_numpy(generator("rehearsal").normal(size=ranks.shape))
    picks: list[list[int]] = [[] for _ in range(min(tasks, _REHEARSED_TASKS))]
    for length in range(_LONGEST):
        lead = 0.0
        for task, tried in enumerate(picks):
            own, others = ranks[:, task], ranks[:, torch.arange(tasks) != task]
            listed = int(gains(others, others[tried].amax(0) if tried else others.amin(0)).argmax())
            if length >= SHORTEST:
                rows = _features(settings, process.sign * others, features.shape[1])
                belief = process.given(rows[tried], process.sign * (own + noise[:, task])[tried], rows[:0])
                box = torch.tensor([[[belief.values.max()]], [[torch.inf]]], dtype=torch.float64)
                promise = log_hypervolume_improvement([belief.predict(rows)], box)
                guided = int(promise.index_fill(0, torch.tensor(tried), -torch.inf).argmax())
                lead += float(own[[*tried, listed]].max() - own[[*tried, guided]].max())
            tried.append(listed)
        if length >= SHORTEST and lead <= 0:
            return length
    return _LONGEST


def _features(settings: Tensor, past_ranks: Tensor, width: int) -> Tensor:
    """Return the features that a history of just these tasks would give."""
    mean = past_ranks.mean(1, keepdim=True)
    features = torch.cat([settings, mean, (past_ranks - mean) / past_ranks.shape[1] ** 0.5], 1)
    return torch.nn.functional.pad(features, (0, width - features.shape[1]))
