"""Taking each task's first picks among candidates, and the order in which to label them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from numbers import Integral
from typing import Self

import numpy as np
import torch
from torch import Tensor

from taskwise.errors import TaskwiseError, choose, warn
from taskwise.inference.suggesting.options import Options
from taskwise.likelihoods.ranks import SIGNS, normal_ranks
from taskwise.models.trained import Trained
from taskwise.search.coverage import coverage
from taskwise.search.population import Population
from taskwise.search.state import Pick, SearchState
from taskwise.search.variance import variance

LEARN = "learn"


@dataclass(frozen=True)
class SuggestRequest:
    """The checked arguments of `suggest`.

    Attributes:
        goal: `learn`, `maximise` or `minimise`.
        count: How many candidates to choose for each task.
    """

    goal: str
    count: int

    @classmethod
    def of(cls, trained: Trained, goal: str | None, count: int) -> Self:
        """Check the arguments. The default goal is the one that the run was fitted for, or else `learn`."""
        fitted_for = trained.config.data.goal
        goal = goal or fitted_for or LEARN
        choose("goal", goal, dict.fromkeys([LEARN, *SIGNS]))
        if isinstance(count, bool) or not isinstance(count, Integral) or count < 1:
            raise TaskwiseError(f"--count must be a whole number of at least 1, and not {count!r}.")
        if goal != LEARN and trained.likelihood.classes is not None:
            raise TaskwiseError(f"This predicts classes, so there is no number to {goal}. Use --goal learn.")
        if goal != LEARN and fitted_for not in (None, goal):
            raise TaskwiseError(
                f"This run was fitted to {fitted_for} its target, and cannot {goal} it. Drop --goal."
            )
        return cls(goal, int(count))


def first_picks(
    candidates: Options, request: SuggestRequest, ranked: Callable[[np.ndarray], Iterator[Pick]]
) -> list[Pick]:
    """Return each task's picks in turn, best first. `ranked` orders the candidates at some positions."""
    tasks, picks = candidates.by_task(), []
    for name, rows in tasks.items():
        _require_enough(len(rows), request.count, name if len(tasks) > 1 else None, "")
    for name, rows in tasks.items():
        best, proviso = list(islice(ranked(rows), request.count)), " once repeats and tried rows go"
        _require_enough(len(best), request.count, name if len(tasks) > 1 else None, proviso)
        picks += [replace(pick, position=int(rows[pick.position])) for pick in best]
    if leftovers := sum(pick.reason == "leftover" for pick in picks):
        warn(
            f"There are too few distinct, typical candidates without a label, so {leftovers:,} of those "
            "chosen are outliers or repeats. Their reason is `leftover`."
        )
    return picks


def _require_enough(available: int, count: int, task: str | None, proviso: str) -> None:
    if available < count:
        whose = "" if task is None else f" for the task {task!r}"
        remedy = f"Lower --count to {available}, or add candidates." if available else "Add new candidates."
        raise TaskwiseError(
            f"--count asks for {count:,}, but the candidates{whose} number {available:,}{proviso}. {remedy}"
        )


def to_label(
    trained: Trained, state: SearchState, count: int, predict: Callable[[np.ndarray], Tensor] | None
) -> Iterator[Pick]:
    """Yield the population in the order of active learning, then the outliers, and last the repeats.

    `predict` maps the positions of n candidates to their (n, classes) probabilities, once there is a model.
    """
    population, likelihood = Population.of(state, count), trained.likelihood
    members = population.positions.numpy()
    if len(members) and likelihood.classes is not None:
        probabilities = None if predict is None else predict(members)
        yield from coverage(population, state.tried.flatten(1), probabilities)
    elif len(members):
        outcomes = state.outcomes if likelihood.is_comparable else normal_ranks(state.outcomes).float()
        yield from variance(replace(state, outcomes=outcomes), population)
    rest = np.delete(np.arange(len(state.candidates)), members)
    is_repeat = state.copies_of(torch.cat([state.tried, state.candidates[members]])).numpy()
    for position in rest[np.argsort(is_repeat[rest], kind="stable")]:
        yield Pick(int(position), "leftover", 0.0)
