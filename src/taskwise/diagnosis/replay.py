"""Replaying the search on tasks whose scores are all known."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.compute.console import progress
from taskwise.compute.randomness import generator
from taskwise.data.collection import Collection
from taskwise.data.reading import Data
from taskwise.errors import TaskwiseError, listing, quietly, warn
from taskwise.evaluation import regret
from taskwise.evaluation.regret import Replay, best_so_far, random_regret, regrets
from taskwise.evaluation.tally import OURS
from taskwise.inference.suggesting.campaigns import surrogate_for
from taskwise.inference.support import Support
from taskwise.models.trained import Trained
from taskwise.search import portfolio
from taskwise.search.front import hypervolume, hypervolumes
from taskwise.search.surrogates import Process, Surrogate
from taskwise.search.trials import Points, Search

USUAL_TRIALS = 30
_RANDOM_SEARCHES = 10  # whose hypervolumes are averaged


def replay_held_out(models: list[Trained], data: Data, trials: int) -> Replay:
    """Replay a run's model, or each fold's, on the tasks that `fit` held out of `data`."""
    return replay_objectives([[each] for each in models], [data], trials, is_new=False)


def replay_new(trained: Trained, data: Data, trials: int) -> Replay:
    """Replay the search on every task of `data`."""
    return replay_objectives([[trained]], [data], trials, is_new=True)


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
def replay_objectives(
    folds: Sequence[Sequence[Trained]], data: Sequence[Data], trials: int, is_new: bool
) -> Replay:
    """Replay a search with one objective or several.

    Args:
        folds: For each fold, the model of each objective.
        data: Each objective's examples, which are the same rows.
        trials: How many trials a search is allowed.
        is_new: Whether all of the tasks are new, and not just those that each fold held out.
    """
    if not (is_new or (folds and all(models[0].split.test for models in folds))):
        raise TaskwiseError("This run held out nothing to test on. Pass new data as DATA.")
    tasks = [task for models in folds for task in _tasks(models, data, is_new)]
    if flat := [task.name for task in tasks if not task.varies]:
        if len(flat) == len(tasks):
            raise TaskwiseError(
                "No task has two different scores, so there is nothing to search for. Add trials."
            )
        warn(f"Left out tasks whose trials all have the same score: {listing(flat)}.")
    tasks, curves = [task for task in tasks if task.varies], {}
    if short := [task.name for task in tasks if len(task.rows) <= trials]:
        warn(
            f"Some tasks have no more than {trials} rows, so every method ends with their best: "
            f"{listing(short)}. Lower --trials to tell the methods apart."
        )
    with progress("Replaying", len(tasks)) as advance:
        for task in tasks:
            curves[task.name] = task.regrets(trials)
            advance()
    adjective = "new" if is_new else "out-of-fold" if len(folds) > 1 else "held-out"
    return Replay.of_searches(curves, adjective, regret.OF_SCORES if len(data) == 1 else regret.OF_FRONTS)


def _tasks(models: Sequence[Trained], data: Sequence[Data], is_new: bool) -> Iterator["_Task"]:
    supports: list[Support] = []
    for trained, examples in zip(models, data, strict=True):
        if not isinstance(examples, Collection):
            raise TaskwiseError(
                f"{examples.name} is synthetic, and holds no trials. Pass a table like the run's own."
            )
        with nullcontext() if is_new and not supports else quietly():
            supports.append(Support.of(trained, examples if is_new else examples.only(models[0].split.test)))
    surrogates = [surrogate_for(each, str(each.config.data.goal)) for each in models]
    for name, rows in zip(supports[0].names, supports[0].members, strict=False):
        rows = generator("replay").permutation(rows)  # so that a sorted table breaks no ties
        points = Points.of([support.features[rows] for support in supports])
        scores = torch.stack([support.codes[rows].double() for support in supports], 1)
        settings = (
            supports[0].columns[rows] if supports[0].columns.shape[1] else points.features[0].flatten(1)
        )
        yield _Task(name or "the only task", surrogates, points, torch.as_tensor(settings), scores)


@dataclass(frozen=True)
class _Task:
    """A task's n rows, with their encoded `settings` and their (n, objectives) `scores`."""

    name: str
    surrogates: Sequence[Surrogate]
    rows: Points
    settings: Tensor
    scores: Tensor

    @property
    def varies(self) -> bool:
        """Whether any row is better than another."""
        return any(regrets(each).any() for each in self._signed.T)

    def regrets(self, trials: int) -> dict[str, np.ndarray]:
        """Return each method's regret after each trial."""
        orders = {
            OURS: self._searched(self.surrogates, self.rows, []),
            regret.NO_HISTORY: self._without_history(),
        }
        orders |= {regret.PORTFOLIO: self._listed()} if self.surrogates[0].history else {}
        tried = {method: list(islice(order, trials)) for method, order in orders.items()}
        if len(self.surrogates) == 1:
            each = regrets(self._signed[:, 0])
            curves = {method: best_so_far(each[rows], trials) for method, rows in tried.items()}
            return curves | {regret.RANDOM: random_regret(each, np.arange(1, trials + 1))}
        shares = pd.DataFrame(self._signed).rank(pct=True).to_numpy() * np.isfinite(self._signed)
        whole, random = hypervolume(shares) or 1, generator("random search")

        def curve(rows: Sequence[int] | np.ndarray) -> np.ndarray:
            return best_so_far((1 - hypervolumes(shares[rows]) / whole).clip(0), trials)

        at_random = [curve(random.permutation(len(shares))[:trials]) for _ in range(_RANDOM_SEARCHES)]
        return {method: curve(rows) for method, rows in tried.items()} | {
            regret.RANDOM: np.mean(at_random, 0)
        }

    @property
    def _signed(self) -> np.ndarray:
        return self.scores.numpy() * [surrogate.sign for surrogate in self.surrogates]

    def _searched(self, surrogates: Sequence[Surrogate], rows: Points, opening: list[int]) -> Iterator[int]:
        """The rows that `suggest` tries after the `opening`, when it is told each score in turn."""
        yield from opening
        search = Search.start(surrogates, rows).with_tried(rows[opening], self.scores[opening])
        while pick := next(search.picks(rows, are_settings=True), None):
            yield pick.position
            search = search.with_tried(rows[[pick.position]], self.scores[[pick.position]])

    def _without_history(self) -> Iterator[int]:
        """The same search with a plain process. It opens with a central row and then random ones."""
        central = int((self.settings - self.settings.mean(0)).norm(dim=1).argmin())
        opening = list(dict.fromkeys([central, *range(len(self.rows))]))[: portfolio.SHORTEST]
        plain = [Process.plain(self.settings.shape[1], each.sign) for each in self.surrogates]
        return self._searched(plain, Points.of([self.settings] * len(plain)), opening)

    def _listed(self) -> Iterator[int]:
        """A fixed list. When it holds every past task's best, a new portfolio starts among the other rows."""
        worth = portfolio.utilities(
            [s.past_ranks(f) for s, f in zip(self.surrogates, self.rows.features, strict=True)]
        )
        best, is_left = worth.amin(0), torch.ones(len(worth), dtype=torch.bool)
        while is_left.any():
            if portfolio.gains(worth[is_left], best).max() < portfolio.LEAST_GAIN:
                best = worth[is_left].amin(0)
            position = int(portfolio.gains(worth, best).where(is_left, -1).argmax())
            best, is_left[position] = torch.maximum(best, worth[position]), False
            yield position
