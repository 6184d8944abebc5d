"""The trials of a search with several targets, and their Pareto front."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from taskwise.episodes.members import group_rows
from taskwise.errors import TaskwiseError
from taskwise.inference.answering import Answerer
from taskwise.inference.suggesting.limits import Limits
from taskwise.inference.support import Support
from taskwise.joint.roles import Roles
from taskwise.likelihoods.ranks import SIGNS
from taskwise.search.front import on_front


@dataclass(frozen=True)
class TrialLog:
    """A model's trials, in the user's units.

    Attributes:
        frame: Their settings and their targets. A failed trial's objectives are empty.
        tasks: The position of each one's task.
        goals: The goal of each objective.
        answerers: The model of each target.
    """

    frame: pd.DataFrame
    tasks: np.ndarray
    goals: Mapping[str, str]
    answerers: Mapping[str, Answerer]

    @classmethod
    def of(cls, answerers: Mapping[str, Answerer], settings: pd.DataFrame, tasks: np.ndarray) -> Self:
        """Join the trials' `settings` to each target's support."""
        if not (goals := Roles.of(each.trained.config.data for each in answerers.values()).goals):
            raise TaskwiseError("A front is of a search's trials. Fit with a --goal for each --target.")
        outcomes = {name: _values(each.support).reindex(settings.index) for name, each in answerers.items()}
        return cls(settings.assign(**outcomes), tasks, goals, answerers)

    def front(self, require: Iterable[str]) -> pd.DataFrame:
        """Return each task's trials that no other beats, among those known to meet the requirements."""
        scores = self.frame[list(self.goals)].to_numpy(float) * [SIGNS[goal] for goal in self.goals.values()]
        limits, counts = Limits.of(require, self.answerers, self.frame.columns), ~np.isnan(scores).any(1)
        numbers = limits.settings(self.frame) | {name: self.frame[name].to_numpy() for name in self.answerers}
        for requirement in limits.requirements:
            measured = self.frame[[name for name in requirement.weights if name in self.answerers]]
            counts &= measured.notna().all(axis=1).to_numpy() & ~requirement.is_broken(numbers, slack=1e-12)
        first, kept = next(iter(self.answerers.values())), []
        for rows in group_rows(self.tasks, max(len(first.adapted.tasks), 1)):
            rows = rows[counts[rows]][on_front(scores[rows[counts[rows]]])]
            kept += rows[np.argsort(-scores[rows, 0], kind="stable")].tolist()
        front = self.frame.iloc[kept].rename_axis("trial")
        if len(first.adapted.tasks) > 1:
            names, column = np.array(first.adapted.tasks), ", ".join(first.trained.config.data.task_columns)
            front.insert(0, column, names[self.tasks[kept]], allow_duplicates=True)
        return front


def _values(support: Support) -> pd.Series:
    """A target's values by the number of their row, without the digits that encoding has added."""
    values, digits = (
        support.likelihood.decode(support.codes).numpy(),
        np.finfo(support.codes.numpy().dtype).precision,
    )
    if support.likelihood.is_comparable:  # its codes are centred, so their error is relative to the scale
        values = values.round(digits - int(np.ceil(np.log10(support.likelihood.scale))))
    else:
        values = np.array([float(f"{value:.{digits}g}") for value in values])
    return pd.Series(np.where(np.isfinite(values), values, np.nan), support.serials, float)
