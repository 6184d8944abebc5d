"""The evaluation and the explanation of several targets: each target's own, and what the others add."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import pandas as pd

from taskwise.data.base import Format
from taskwise.evaluation import Evaluation
from taskwise.inference.explaining.base import Explanation, printed
from taskwise.joint.coupling import Coupling

GAINS = "What the other targets add, on one episode of each task, with the coverage of 90% intervals:"
CORRELATIONS = "How the targets' errors are correlated. Where chance could explain it, this is taken as 0:"


@dataclass(frozen=True)
class JointEvaluation:
    """The scores of a run with several targets. `evaluation["albumin"]` is one target's `Evaluation`.

    Attributes:
        alone: The evaluation of each target's own run, beside its baselines.
        gains: For each `target` and each case of what is `known`, the `rmse` and the `coverage` with the
            other targets, and `alone` the RMSE without them on the same rows.
    """

    alone: dict[str, Evaluation]
    gains: pd.DataFrame

    def __getitem__(self, target: str) -> Evaluation:
        return self.alone[target]

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values."""
        alone = {target: each.to_dict() for target, each in self.alone.items()}
        return {"alone": alone, "gains": json.loads(self.gains.to_json(orient="records"))}

    def __str__(self) -> str:
        parts = [f"{target}, by itself: {each}" for target, each in self.alone.items()]
        return "\n\n".join([*parts, printed(GAINS, self.gains, len(self.gains))]).strip()


@dataclass(frozen=True)
class JointExplanation(Explanation):
    """The result of `explain` with several targets. `explanation["albumin"]` is one target's own.

    Attributes:
        alone: The explanation of each target's own run or model.
        correlations: For each pair of targets, that of the tasks' levels, of their slopes in each column
            where those differ, and of the noise in one row.
        rows: For each input and target, `alone` + `other targets` = `prediction`.
    """

    alone: Mapping[str, Explanation]
    correlations: pd.DataFrame = field(default_factory=pd.DataFrame)
    rows: pd.DataFrame = field(default_factory=pd.DataFrame)

    def __getitem__(self, target: str) -> Explanation:
        return self.alone[target]

    def paragraphs(self) -> list[str]:
        own = [
            text
            for target, each in self.alone.items()
            for text in [f"{target}, by itself:", *each.paragraphs()]
        ]
        rows = self.rows.drop(columns="row", errors="ignore")
        return [*own, printed(CORRELATIONS, self.correlations), printed("With the other targets:", rows)]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"alone": {target: each.to_dict() for target, each in self.alone.items()}}


def correlation_table(coupling: Coupling, targets: list[str], form: Format) -> pd.DataFrame:
    """Tabulate `JointExplanation.correlations`. `form` is the first target's, which names the columns."""
    names = {position: v.name for v in form.variables() for position in range(v.span.start, v.span.stop)}
    headers = ["levels", *(f"slopes in {names[column]}" for column in coupling.columns.tolist()), "noise"]
    pairs = list(combinations(range(len(targets)), 2))
    table = pd.DataFrame([coupling.correlations[:, i, j].numpy() + 0.0 for i, j in pairs], columns=headers)
    table = table.loc[:, ~table.columns.duplicated()]  # of a category's features, the one that varies most
    table.insert(0, "targets", [f"{targets[i]} and {targets[j]}" for i, j in pairs])
    return table
