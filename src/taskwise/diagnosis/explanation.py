"""Explaining a run: its columns, how much its tasks differ, and what each further example buys."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch

from taskwise.data.pool import Pool
from taskwise.diagnosis.columns import HeldOutQueries, column_table
from taskwise.diagnosis.inspection import Inspection
from taskwise.evaluation.splits import EvaluationSplit
from taskwise.inference.explaining.base import Explanation, printed

_EPISODES, _MOST_SHOTS = 200, 20
_ENOUGH = 0.9  # of all that examples were seen to buy


@dataclass(frozen=True)
class RunExplanation(Explanation):
    """What `Run.explain()` returns. Everything is measured on held-out tasks.

    For a run with a goal, amounts are in normal ranks within each task, and not in its scores.

    Attributes:
        shots: The score by the number of examples, with its 95% half-width, and what each example since
            the row above changed.
        examples_needed: The fewest examples that give nearly all that the most gave.
        between_tasks: The share of the target's variation that lies between tasks, if they are named.
        columns: The most important column first. `importance` is how much the RMSE, or the log-loss, rises
            when the column is shuffled among the queries. `effect` is the mean change for each unit of a
            number, or from the lowest of a category's commonest values to the highest. `between tasks` is
            the deviation of that effect from task to task, as far as their examples reveal it.
    """

    shots: pd.DataFrame
    examples_needed: int
    between_tasks: float | None = None
    columns: pd.DataFrame = field(default_factory=pd.DataFrame)

    def paragraphs(self) -> list[str]:
        return [
            printed("The columns, by how much worse predictions get without them:", self.columns),
            self.variation(),
            printed("What examples buy:", self.shots),
            self.advice(),
        ]

    def variation(self) -> str:
        """A sentence or two on how the tasks differ."""
        if self.between_tasks is None:
            return ""
        share = f"{self.between_tasks:.0%} of the target's variation lies between tasks."
        if self.columns.empty:
            return share
        columns = self.columns[
            self.columns["importance"] > self.columns["ci95"].clip(self.columns["importance"].max() / 20)
        ]
        differing = columns["column"][columns["between tasks"] > columns["effect"].abs() / 3]
        if differing.empty:
            return f"{share} No column's effect differs much from task to task."
        return f"{share} The effects of these columns differ from task to task: {', '.join(differing)}."

    def advice(self) -> str:
        """A sentence on how many examples a new task needs."""
        most = self.shots["shots"].iloc[-1]
        if self.examples_needed == self.shots["shots"].iloc[0]:
            return f"Up to {most} examples bought nothing clear over {self.examples_needed}."
        if self.examples_needed == most:
            return f"The score still improves at {most} examples, the most that was tried."
        return f"{self.examples_needed} examples give nearly all that {most} do."


def explain_run(inspection: Inspection) -> RunExplanation:
    """Measure the run that is being inspected."""
    scores = inspection.by_shots()
    metric = next(iter(scores.values())).metric
    shots = pd.DataFrame(
        [{"shots": n, metric: score.mean, "ci95": score.ci95} for n, score in scores.items()]
    )
    shots["per example"] = shots[metric].diff() / shots["shots"].diff()
    gains = (shots[metric] - shots[metric][0]) * (1 if metric == "accuracy" else -1)
    needed = int(
        shots["shots"][
            gains >= min(_ENOUGH * gains.max(), gains.max() - shots["ci95"].fillna(0).iloc[-1] / 2)
        ].iloc[0]
    )
    splits = inspection.splits
    if not isinstance(splits[0].test, Pool) or splits[0].test.rows.targets is None:
        return RunExplanation(shots, needed)
    columns = pd.DataFrame()
    if splits[0].trained.format.variables():
        sizes = [len(rows) for rows in splits[0].test.members.values()]
        shape = inspection.shape(shots=int(np.clip(np.median(sizes) // 2, 1, _MOST_SHOTS)))
        columns = column_table(
            [HeldOutQueries.of(split, shape, _EPISODES // len(splits) + 1) for split in splits]
        )
    is_comparable = inspection.record.trained.likelihood.is_comparable
    return RunExplanation(shots, needed, _between_tasks(splits) if is_comparable else None, columns)


def _between_tasks(splits: list[EvaluationSplit]) -> float | None:
    """The intraclass correlation of a one-way analysis of variance. Classes count as one-hot vectors."""
    groups = []
    for split in splits:
        pool, targets = split.test, split.trained.likelihood
        assert isinstance(pool, Pool) and pool.rows.targets is not None
        for codes in (pool.rows.targets[rows] for rows in pool.members.values()):
            groups.append(
                np.eye(pool.classes)[codes]
                if pool.classes
                else targets.decode(torch.from_numpy(codes)).numpy()[:, None]
            )
    sizes, means = np.array([len(group) for group in groups]), np.array([group.mean(0) for group in groups])
    if len(groups) < 2 or sizes.sum() == len(groups):
        return None
    within = sum(group.var(0).sum() * len(group) for group in groups) / (sizes.sum() - len(groups))
    among = sizes @ ((means - sizes @ means / sizes.sum()) ** 2).sum(1) / (len(groups) - 1)
    usual_size = (sizes.sum() - sizes @ sizes / sizes.sum()) / (len(groups) - 1)
    between = max(among - within, 0) / usual_size
    return float(between / (between + within)) if between else 0.0
