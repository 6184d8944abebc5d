"""Replaying the search on tasks whose scores are all known."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from taskwise.compute.console import progress
from taskwise.compute.randomness import generator
from taskwise.data.collection import Collection
from taskwise.data.reading import Data
from taskwise.errors import TaskwiseError, listing, quietly, warn
from taskwise.evaluation.regret import PORTFOLIO, Replay, regrets
from taskwise.evaluation.tally import OURS
from taskwise.inference.support import Support
from taskwise.likelihoods.ranks import SIGNS
from taskwise.models.trained import Trained
from taskwise.search.state import SearchState
from taskwise.search.trials import history_of, opening, search

USUAL_TRIALS = 30


def replay_held_out(models: list[Trained], data: Data, trials: int) -> Replay:
    """Replay a run's model, or each fold's, on the tasks that `fit` held out of `data`."""
    assert isinstance(data, Collection)
    if not all(trained.split.test for trained in models):
        raise TaskwiseError("This run held out nothing to test on. Pass new data as DATA.")
    with quietly():
        tests = [(trained, Support.of(trained, data.only(trained.split.test))) for trained in models]
    return _replayed(tests, trials, "out-of-fold" if len(models) > 1 else "held-out")


def replay_new(trained: Trained, data: Data, trials: int) -> Replay:
    """Replay the search on every task of `data`."""
    if not isinstance(data, Collection):
        raise TaskwiseError(
            f"{data.name} is synthetic, and holds no trials. Pass a table like the run's own."
        )
    return _replayed([(trained, Support.of(trained, data))], trials, "new")


def require_trials(trained: Trained, trials: int) -> None:
    """Refuse a replay that cannot be made."""
    if trained.scenario.on_episodes:
        raise TaskwiseError(
            "--trials replays a search, and this run has no goal. Drop --trials, or fit again with "
            "--goal maximise or --goal minimise."
        )
    if not 1 <= trials < trained.method.largest_support:
        most = trained.method.largest_support - 1
        raise TaskwiseError(f"--trials must be from 1 to {most:,}, and not {trials}.")


@torch.no_grad()
def _replayed(tests: list[tuple[Trained, Support]], trials: int, adjective: str) -> Replay:
    every, searches, flat = {}, {}, []
    with progress("Replaying", sum(len(support.names) for _, support in tests)) as advance:
        for trained, support in tests:
            goal = trained.config.data.goal
            assert goal is not None
            for name, rows in zip(support.names, support.members, strict=False):
                rows = generator("replay").permutation(rows)  # so that a sorted table breaks no ties
                scores, features = support.codes[rows], support.features[rows]
                start = SearchState(trained.method, features, features[:0], scores[:0])
                if (regret := regrets(SIGNS[goal] * scores.double().numpy())).any():
                    orders = {OURS: _searched(start, scores, goal)}
                    orders |= {PORTFOLIO: _listed(start, goal)} if history_of(trained.method) else {}
                    every[name] = regret
                    searches[name] = {
                        method: regret[list(islice(order, trials))] for method, order in orders.items()
                    }
                else:
                    flat.append(name or "the only task")
                advance()
    if not every:
        raise TaskwiseError(
            "No task has two different scores, so there is nothing to search for. Add trials."
        )
    if flat:
        warn(f"Left out tasks whose trials all have the same score: {listing(flat)}.")
    if short := [name or "the only task" for name, regret in every.items() if len(regret) <= trials]:
        warn(
            f"Some tasks have no more than {trials} rows, so every method ends with their best: "
            f"{listing(short)}. Lower --trials to tell the methods apart."
        )
    return Replay.of_searches(every, searches, trials, adjective)


def _searched(state: SearchState, scores: Tensor, goal: str) -> Iterator[int]:
    """The rows that `suggest` tries, when it is told each score before the next choice."""
    while pick := next(search(state, goal), None):
        yield pick.position
        state = state.with_outcomes(state.candidates[pick.position, None], scores[pick.position, None])


def _listed(state: SearchState, goal: str) -> Iterator[int]:
    """A fixed list. When it holds every past task's best, a new portfolio starts among the other rows."""
    left = np.arange(len(state.candidates))
    while len(left):
        picks = opening(replace(state, candidates=state.candidates[left]), goal)
        places = [pick.position for pick in picks] or [0]
        yield from left[places].tolist()
        left = np.delete(left, places)
