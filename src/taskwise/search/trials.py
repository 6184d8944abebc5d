"""Bayesian optimisation of a new task: a portfolio from past tasks at first, then expected improvement."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from taskwise.encoders.history import History
from taskwise.likelihoods.ranks import SIGNS, normal_ranks
from taskwise.models.method import Method
from taskwise.search.improvement import improvement
from taskwise.search.portfolio import portfolio
from taskwise.search.state import Pick, SearchState

_PORTFOLIO_TRIALS = 3  # fewer scores than this say too little about a task to guide the search


def search(state: SearchState, goal: str, pending: Tensor | None = None) -> Iterator[Pick]:
    """Yield the untried candidates, best first, for a run with a goal. Only the order of outcomes counts.

    Args:
        state: The task. A failed trial's outcome is infinitely bad.
        goal: `maximise` or `minimise`.
        pending: The features of rows that are being tried, and have no outcome yet.
    """
    pending = state.tried[:0] if pending is None else pending
    if len(state.tried) < _PORTFOLIO_TRIALS or len(state.outcomes.unique()) < 2:
        for pick in opening(replace(state, tried=torch.cat([state.tried, pending])), goal):
            yield pick
            pending = torch.cat([pending, state.candidates[pick.position, None]])
    yield from improvement(replace(state, outcomes=normal_ranks(state.outcomes)), SIGNS[goal], pending)


def opening(state: SearchState, goal: str) -> Iterator[Pick]:
    """Yield the portfolio's picks, if the method has a history. They ignore the outcomes of tried rows."""
    if (history := history_of(state.method)) is not None:
        candidates, tried = history.past_ranks(state.candidates), history.past_ranks(state.tried)
        yield from portfolio(SIGNS[goal] * candidates, SIGNS[goal] * tried)


def history_of(method: Method) -> History | None:
    """Return the encoder that predicts a row's rank on each past task, if the method has one."""
    return next((module for module in method.encoder.modules() if isinstance(module, History)), None)
