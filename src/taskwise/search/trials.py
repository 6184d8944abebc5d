"""A search for a task's best row: a portfolio at first, and then expected improvement."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from taskwise.encoders.history import History
from taskwise.likelihoods.ranks import SIGNS, normal_ranks
from taskwise.models.method import Method
from taskwise.search.improvement import improvement
from taskwise.search.portfolio import portfolio
from taskwise.search.situation import Pick, Situation

OPENING = 3
"""How many trials the portfolio chooses. Fewer scores than this say too little about a task."""


def search(situation: Situation, goal: str, pending: Tensor | None = None) -> Iterator[Pick]:
    """The untried candidates of a run that was fitted on trials, best first. Only the scores' order counts.

    Args:
        situation: The task. A failed trial's outcome is infinitely bad.
        goal: `maximise` or `minimise`.
        pending: The features of rows that are being tried.
    """
    pending = situation.tried[:0] if pending is None else pending
    if len(situation.tried) < OPENING or len(situation.outcomes.unique()) < 2:
        for pick in opening(replace(situation, tried=torch.cat([situation.tried, pending])), goal):
            yield pick
            pending = torch.cat([pending, situation.candidates[pick.position, None]])
    yield from improvement(
        replace(situation, outcomes=normal_ranks(situation.outcomes)), SIGNS[goal], pending
    )


def opening(situation: Situation, goal: str) -> Iterator[Pick]:
    """The portfolio's picks, which heed what was tried but not how it went. They need the history encoder."""
    if (history := history_of(situation.method)) is not None:
        candidates, tried = history.past_ranks(situation.candidates), history.past_ranks(situation.tried)
        yield from portfolio(SIGNS[goal] * candidates, SIGNS[goal] * tried)


def history_of(method: Method) -> History | None:
    """The method's model of past tasks, if it has one."""
    return next((module for module in method.encoder.modules() if isinstance(module, History)), None)
