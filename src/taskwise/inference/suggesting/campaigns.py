"""The search of each of a model's tasks, from what the model knows of its trials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.data.tables.format import TableFormat
from taskwise.errors import quietly, warn
from taskwise.inference.answering import Answerer
from taskwise.inference.suggesting.limits import Limits
from taskwise.inference.suggesting.options import Options
from taskwise.inference.suggesting.settings import decoded
from taskwise.inference.support import Support, features_of
from taskwise.inference.table import point_columns, region_columns
from taskwise.likelihoods.ranks import SIGNS
from taskwise.models.trained import Trained
from taskwise.search.surrogates import Surrogate, surrogate_of
from taskwise.search.trials import Points, Search


def encoded(objectives: Sequence[Trained], inputs: Any) -> list[Tensor]:
    """Return each objective's features of inputs that have been read, and warned of, before."""
    if not len(inputs):
        return [torch.zeros(0, *trained.feature_shape) for trained in objectives]
    with quietly():
        return [features_of(each, each.preprocessing.encode_inputs(inputs).features) for each in objectives]


def surrogate_for(trained: Trained, goal: str) -> Surrogate:
    """Return the surrogate with which this run pursues the goal."""
    return surrogate_of(trained.method, SIGNS[goal], by_rank=not trained.likelihood.is_comparable)


@dataclass(frozen=True)
class Campaigns:
    """A model's tasks as searches. A task is named by its position among the support's members.

    Attributes:
        answerers: The model of each target. The objectives come first.
        goals: The goal of each objective.
        limits: The requirements.
        pending: The trials that are running, if any are.
    """

    answerers: Mapping[str, Answerer]
    goals: Mapping[str, str]
    limits: Limits
    pending: Options | None

    @property
    def first(self) -> Answerer:
        """The first objective's model, which reads the inputs and lists the tasks."""
        return next(iter(self.answerers.values()))

    def search(self, task: int) -> Search:
        """Return the state of this task's search."""
        objectives = [self.answerers[name] for name in self.goals]
        surrogates = [surrogate_for(self.answerers[name].trained, goal) for name, goal in self.goals.items()]
        supports, rows = [each.support for each in objectives], self.first.support.members[task]
        scores = torch.stack([support.codes[rows].double() for support in supports], 1)
        if len(rows) and not scores.isfinite().any():
            name = self.first.support.names[task]
            warn(
                f"Every trial so far has failed{f' in {name!r}' * bool(name)}, so there is no score to "
                "improve on. These suggestions keep away from the failures."
            )
        tried = Points.of([support.features[rows] for support in supports])
        if self.limits.requirements:
            measured = {name: values[rows] for name, values in self._measured.items()}
            tried = replace(tried, log_chances=self.limits.of_trials(self.tried(task), measured, task))
        search = Search(surrogates, tried, scores, tried[:0])
        if self.pending is None:
            return search
        running = np.flatnonzero(self.first.routes(self.pending.ids, len(self.pending.rows)) == task)
        return search.with_pending(
            self.points_of(self.pending, np.intersect1d(running, self.pending.rows.usable), task)
        )

    def tried(self, task: int) -> pd.DataFrame:
        """Return the settings of this task's trials, which has no columns unless the inputs are a table."""
        support, form = self.first.support, self.first.trained.format
        rows = support.columns[support.members[task]]
        return decoded(rows, form) if isinstance(form, TableFormat) else pd.DataFrame(index=range(len(rows)))

    def points(self, cells: pd.DataFrame, task: int) -> Points:
        """Encode rows of settings for this task's search."""
        features = encoded([self.answerers[name].trained for name in self.goals], cells)
        return self._with_chances(features, cells, cells, task)

    def points_of(self, options: Options, rows: np.ndarray, task: int) -> Points:
        """Likewise for some of these candidates."""
        others = [self.answerers[name].trained for name in list(self.goals)[1:]]
        inputs = options.queries.inputs.take(rows, axis=0) if others or self.limits.on_outcomes else rows
        features = [options.features[rows], *encoded(others, inputs)]
        return self._with_chances(features, inputs, options.queries.shown.iloc[rows], task)

    def predictions(self, inputs: pd.DataFrame, tasks: np.ndarray) -> dict[str, np.ndarray]:
        """Return the columns of each target's predictions, under its name if there are several."""
        columns: dict[str, np.ndarray] = {}
        for name, answerer in self.answerers.items():
            with quietly():
                rows = replace(answerer.trained.preprocessing.encode_inputs(inputs), tasks=tasks)
            answer, likelihood = answerer.answer(rows).distribution, answerer.trained.likelihood
            own = point_columns(answer, likelihood) | region_columns(answer, likelihood)
            columns |= {f"{name}_" * (len(self.answerers) > 1) + key: each for key, each in own.items()}
        return columns

    def require_hope(self, search: Search, chance: float, among: str) -> None:
        """Refuse requirements that no trial has met, if the best `chance` of meeting them is next to none."""
        if not search.tried.are_likely.any():
            self.limits.require_hope(chance, among)

    @property
    def score_unit(self) -> float:
        """What turns an expected improvement into the target's units. One of ranks stays as it is."""
        likelihood = self.first.trained.likelihood
        return likelihood.scale if likelihood.is_comparable else 1.0

    def _with_chances(self, features: list[Tensor], inputs: Any, shown: pd.DataFrame, task: int) -> Points:
        if not (self.limits.on_outcomes and len(shown)):
            return Points.of(features)
        return Points(features, self.limits.log_chances(inputs, self.limits.settings(shown), task))

    @cached_property
    def _measured(self) -> dict[str, np.ndarray]:
        """Each target's value in each of the first objective's trials, or NaN where it was not measured."""
        values = {}
        for name, answerer in self.answerers.items():
            support = answerer.support
            own = pd.Series(support.likelihood.decode(support.codes).numpy(), _serials(support))
            values[name] = own.reindex(_serials(self.first.support)).to_numpy()
        return values


def _serials(support: Support) -> np.ndarray:
    """The number of each example's row, which is the same for all targets of a model."""
    return np.arange(len(support.rows)) if support.serials is None else support.serials
