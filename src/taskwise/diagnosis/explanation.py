"""Explaining a run: its columns, how much its tasks differ, and how its score grows with the examples."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch

from taskwise.data.pool import Pool
from taskwise.data.tables.cells import header_key
from taskwise.diagnosis.columns import HeldOutQueries, column_table
from taskwise.diagnosis.inspection import Inspection
from taskwise.errors import counted
from taskwise.evaluation.splits import EvaluationSplit
from taskwise.inference.explaining.base import Explanation, printed

_EPISODES, _MOST_SHOTS = 200, 20
_ENOUGH = 0.9  # examples are enough once they give this share of the largest gain that was measured


@dataclass(frozen=True)
class RunExplanation(Explanation):
    """The result of `Run.explain()`. Everything is measured on held-out tasks.

    For a run with a goal, amounts are in normal ranks within each task, and not in its scores.

    Attributes:
        shots: The score by the number of examples, with its 95% half-width, and its change `per example`
            since the row above.
        examples_needed: The fewest examples that give 90% of the largest gain, or that come within half of
            `ci95` of it.
        between_tasks: The share of the target's variance that lies between tasks, if they are named.
        columns: The most important column first. `importance` is how much the RMSE, or the log-loss, rises
            when the column is shuffled among the queries. `effect` is the mean change for each unit of a
            number, or from the lowest of a category's commonest values to the highest. `between tasks` is
            a lower bound on that effect's standard deviation from task to task, as a few examples reveal
            only part of how a task differs.
    """

    shots: pd.DataFrame
    examples_needed: int
    between_tasks: float | None = None
    columns: pd.DataFrame = field(default_factory=pd.DataFrame)

    def paragraphs(self) -> list[str]:
        return [
            printed("The columns, by how much worse predictions get without them:", self.shown_columns()),
            self.variation(),
            printed("What examples buy:", self.shots),
            self.advice(),
        ]

    def shown_columns(self) -> pd.DataFrame:
        """Return `columns` with the headings that are printed, which mark the lower bound as one."""
        return self.columns.rename(columns={"between tasks": "between tasks, at least"})

    def variation(self) -> str:
        """Return a sentence or two on how the tasks differ."""
        if self.between_tasks is None:
            return ""
        share = f"{self.between_tasks:.0%} of the target's variation lies between tasks."
        if self.columns.empty:
            return share
        importance = self.columns["importance"]
        important = self.columns[importance > self.columns["ci95"].clip(importance.max() / 20)]
        differing = important["column"][important["between tasks"] > important["effect"].abs() / 3]
        if differing.empty:
            return f"{share} The examples reveal no column whose effect differs much from task to task."
        return f"{share} The effects of these columns differ from task to task: {', '.join(differing)}."

    def advice(self) -> str:
        """Return a sentence on how many examples a new task needs."""
        most = self.shots["shots"].iloc[-1]
        if self.examples_needed == self.shots["shots"].iloc[0]:
            return f"Up to {counted(most, 'example')} bought nothing clear over {self.examples_needed}."
        if self.examples_needed == most:
            return f"The score still improves at {counted(most, 'example')}, the most that was tried."
        return f"Nearly all that {most} examples give comes with {self.examples_needed}."


def explain_run(inspection: Inspection) -> RunExplanation:
    """Measure the run's score by shots and, for a table of tasks, its columns and its tasks' differences."""
    scores = inspection.by_shots()
    metric = next(iter(scores.values())).metric
    shots = pd.DataFrame({"shots": n, metric: score.mean, "ci95": score.ci95} for n, score in scores.items())
    shots["per example"] = shots[metric].diff() / shots["shots"].diff()
    gains = (shots[metric] - shots[metric][0]) * (1 if metric == "accuracy" else -1)
    enough = min(_ENOUGH * gains.max(), gains.max() - shots["ci95"].fillna(0).iloc[-1] / 2)
    needed, splits = int(shots["shots"][gains >= enough].iloc[0]), inspection.splits
    if not isinstance(splits[0].test, Pool) or splits[0].test.rows.targets is None:
        return RunExplanation(shots, needed)
    columns = pd.DataFrame()
    if splits[0].trained.format.variables():
        sizes = [len(rows) for rows in splits[0].test.members.values()]
        shape = inspection.shape(shots=int(np.clip(np.median(sizes) // 2, 1, _MOST_SHOTS)))
        count = _EPISODES // len(splits) + 1
        columns = column_table([HeldOutQueries.of(split, shape, count) for split in splits])
    if splits[0].trained.method.has_shape and len(columns):  # the time is read, but not as an input
        order = header_key(splits[0].trained.config.data.order)
        columns = columns[columns["column"].map(header_key) != order].reset_index(drop=True)
    is_comparable = inspection.record.trained.likelihood.is_comparable
    return RunExplanation(shots, needed, _between_tasks(splits) if is_comparable else None, columns)


def _between_tasks(splits: list[EvaluationSplit]) -> float | None:
    """Return the targets' intraclass correlation, σ²_between / (σ²_between + σ²_within).

    The variances come from a one-way analysis of variance by task. Classes count as one-hot vectors.
    """
    groups = []
    for split in splits:
        pool, likelihood = split.test, split.trained.likelihood
        assert isinstance(pool, Pool) and pool.rows.targets is not None
        for codes in (pool.rows.targets[rows] for rows in pool.members.values()):
            if pool.classes:
                groups.append(np.eye(pool.classes)[codes])
            else:
                groups.append(likelihood.decode(torch.from_numpy(codes)).numpy()[:, None])
    sizes, means = np.array([len(group) for group in groups]), np.array([group.mean(0) for group in groups])
    if len(groups) < 2 or sizes.sum() == len(groups):
        return None
    within = sum(group.var(0).sum() * len(group) for group in groups) / (sizes.sum() - len(groups))
    mean_square = sizes @ ((means - sizes @ means / sizes.sum()) ** 2).sum(1) / (len(groups) - 1)
    effective_size = (sizes.sum() - sizes @ sizes / sizes.sum()) / (len(groups) - 1)
    between = max(mean_square - within, 0) / effective_size
    return float(between / (between + within)) if between else 0.0
