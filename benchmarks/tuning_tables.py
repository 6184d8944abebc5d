"""The tables of past trials, which are read from $TASKWISE_DATA/trials, and their folds."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

SEEDS, FOLDS = range(3), 5


@dataclass(frozen=True)
class Table:
    """A table of trials.

    Attributes:
        goals: The goal of each objective.
        conditions: For each setting that only some trials use, the kernel that uses it.
    """

    name: str
    task: str
    goals: dict[str, str]
    conditions: dict[str, str] = field(default_factory=dict)

    @cached_property
    def frame(self) -> pd.DataFrame:
        return pd.read_csv(Path(os.environ["TASKWISE_DATA"], "trials", f"{self.name}.csv"))

    @cached_property
    def settings(self) -> list[str]:
        return [name for name in self.frame if name not in (self.task, *self.goals)]

    @cached_property
    def tasks(self) -> dict[str, pd.DataFrame]:
        return {name: rows.reset_index(drop=True) for name, rows in self.frame.groupby(self.task)}

    def folds(self, seed: int) -> Iterator[tuple[pd.DataFrame, list[str]]]:
        """Each fold's history, and the tasks that it holds out. Of svm's, each seed searches a third."""
        shuffled = np.random.default_rng(seed).permutation(list(self.tasks)).tolist()
        for held_out in (shuffled[fold::FOLDS] for fold in range(FOLDS)):
            due = list(self.tasks)[seed :: len(SEEDS)] if self.name == "svm" else held_out
            yield (
                self.frame[~self.frame[self.task].isin(held_out)],
                [task for task in held_out if task in due],
            )

    def scores(self, rows: pd.DataFrame) -> np.ndarray:
        """(n, objectives) scores, where larger is better."""
        return rows[list(self.goals)].to_numpy() * [1 if g == "maximise" else -1 for g in self.goals.values()]

    def points(self, rows: pd.DataFrame) -> np.ndarray:
        """The settings in the unit cube, with a column for each category."""
        dummies = pd.get_dummies(rows[self.settings], dtype=float).reindex(columns=self._extremes.columns)
        low, high = self._extremes.to_numpy()
        return (dummies.fillna(0).to_numpy() - low) / (high - low)

    @cached_property
    def _extremes(self) -> pd.DataFrame:
        return pd.get_dummies(self.frame[self.settings], dtype=float).agg(["min", "max"])


TABLES = {
    table.name: table
    for table in [
        Table("svm", "dataset", {"accuracy": "maximise"}, {"gamma": "rbf", "degree": "poly"}),
        Table("xgboost", "task", {"metric_error": "minimise"}),
        Table("deepar", "task", {"metric_CRPS": "minimise"}),
        Table("aryl_halides", "aryl_halide", {"yield": "maximise"}),
        Table("deepar_time", "task", {"metric_CRPS": "minimise", "metric_time": "minimise"}),
    ]
}
