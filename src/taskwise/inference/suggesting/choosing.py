"""Applying the rule that a goal calls for to each task among some candidates."""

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
from taskwise.inference.support import Support
from taskwise.likelihoods.ranks import SIGNS, normal_ranks
from taskwise.models.trained import Trained
from taskwise.search.coverage import coverage
from taskwise.search.improvement import improvement
from taskwise.search.population import Population
from taskwise.search.situation import Pick, Situation
from taskwise.search.trials import search
from taskwise.search.variance import variance

LEARN = "learn"


@dataclass(frozen=True)
class SuggestRequest:
    """What is asked for.

    Attributes:
        goal: `learn`, `maximise` or `minimise`.
        count: How many candidates to choose for each task.
    """

    goal: str
    count: int

    @classmethod
    def of(cls, trained: Trained, goal: str | None, count: int) -> Self:
        """Check the arguments. Without a goal, it is the one that the run was fitted for, or else `learn`."""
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


@dataclass(frozen=True)
class AdaptedTasks:
    """What a model knows of the candidates' tasks.

    Attributes:
        support: Its labelled examples.
        routes: For each candidate, the position of its task among the support's members.
        probabilities: From the positions of some candidates, their (n, classes) probabilities.
    """

    support: Support
    routes: np.ndarray
    probabilities: Callable[[np.ndarray], Tensor]


@torch.no_grad()
def choose_picks(
    trained: Trained, candidates: Options, order: SuggestRequest, known: AdaptedTasks | None
) -> list[Pick]:
    """Each task's picks in turn, best first. Without `known`, there is only an encoder to go by."""
    tasks, picks = candidates.by_task(), []
    for name, rows in tasks.items():
        _require_enough(len(rows), order, name if len(tasks) > 1 else None, "")
    for name, rows in tasks.items():
        situation = Situation(
            trained.method, candidates.features[rows], candidates.features[:0], torch.zeros(0)
        )
        if known is not None:
            members = known.support.members[known.routes[rows[0]]]
            situation = replace(
                situation, tried=known.support.features[members], outcomes=known.support.codes[members]
            )
        if order.goal == LEARN:
            rule = _learning(trained, situation, order.count, rows, known)
        elif not trained.likelihood.is_comparable:
            rule = search(situation, order.goal)
        else:
            rule = _in_units(improvement(situation, SIGNS[order.goal], situation.tried[:0]), trained)
        best = list(islice(rule, order.count))
        _require_enough(len(best), order, name if len(tasks) > 1 else None, " once repeats and tried rows go")
        picks += [replace(pick, position=int(rows[pick.position])) for pick in best]
    if repeats := sum(pick.reason == "leftover" for pick in picks):
        warn(
            f"There are too few distinct, typical candidates without a label, so {repeats:,} of those chosen "
            "are outliers or repeats. Their reason is `leftover`."
        )
    return picks


def _require_enough(available: int, order: SuggestRequest, task: str | None, proviso: str) -> None:
    if available < order.count:
        whose = "" if task is None else f" for the task {task!r}"
        remedy = f"Lower --count to {available}, or add candidates." if available else "Add new candidates."
        raise TaskwiseError(
            f"--count asks for {order.count:,}, but the candidates{whose} number {available:,}{proviso}. "
            + remedy
        )


def _in_units(picks: Iterator[Pick], trained: Trained) -> Iterator[Pick]:
    return (replace(pick, score=pick.score * trained.likelihood.scale) for pick in picks)


def _learning(
    trained: Trained, situation: Situation, count: int, rows: np.ndarray, known: AdaptedTasks | None
) -> Iterator[Pick]:
    """The population in its rule's order. After it come the outliers, and last of all the repeats."""
    population = Population.of(situation, count)
    if len(population.positions) and trained.likelihood.classes is not None:
        probabilities = None if known is None else known.probabilities(rows[population.positions.numpy()])
        yield from coverage(population, situation.tried.flatten(1), probabilities)
    elif len(population.positions):
        outcomes = (
            situation.outcomes if trained.likelihood.is_comparable else normal_ranks(situation.outcomes)
        )
        yield from variance(replace(situation, outcomes=outcomes), population)
    rest = np.delete(np.arange(len(rows)), population.positions.numpy())
    is_repeat = situation.copies_of(
        torch.cat([situation.tried, situation.candidates[population.positions]])
    ).numpy()
    for position in rest[np.argsort(is_repeat[rest], kind="stable")]:
        yield Pick(int(position), "leftover", 0.0)
