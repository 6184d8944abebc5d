"""The three tables of past trials, which are read from $TASKWISE_DATA/trials."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd


@dataclass(frozen=True)
class Table:
    """A table of trials.

    Attributes:
        conditions: For each setting that only some trials use, the kernel that uses it.
    """

    name: str
    task: str
    target: str
    goal: str
    conditions: dict[str, str] = field(default_factory=dict)

    def read(self) -> pd.DataFrame:
        return pd.read_csv(Path(os.environ["TASKWISE_DATA"], "trials", f"{self.name}.csv"))


TABLES = {
    "svm": Table("svm", "dataset", "accuracy", "maximise", {"gamma": "rbf", "degree": "poly"}),
    "xgboost": Table("xgboost", "task", "metric_error", "minimise"),
    "deepar": Table("deepar", "task", "metric_CRPS", "minimise"),
}
