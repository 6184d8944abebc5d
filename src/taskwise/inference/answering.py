"""From queries to calibrated answers. Predicting, suggesting and explaining all go through here."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.data.base import Queries
from taskwise.data.rows import Rows
from taskwise.data.task_keys import ONE_TASK, TaskKeys
from taskwise.errors import TaskwiseError, listing, warn
from taskwise.inference.adapted import Adapted
from taskwise.inference.support import Support, features_of
from taskwise.learners import Predictor
from taskwise.likelihoods.distribution import Distribution
from taskwise.models.trained import Trained


@dataclass(frozen=True)
class Answers:
    """What a model says of n queries, on the CPU.

    Attributes:
        distribution: Of each query's target.
        strangeness: How far each query lies from every class; 0 for numbers.
    """

    distribution: Distribution
    strangeness: Tensor


@dataclass(frozen=True)
class Answerer:
    """A fitted method with its adapted tasks, which is all that is inside a `Model`."""

    trained: Trained
    adapted: Adapted

    @property
    def support(self) -> Support:
        """The examples that the tasks were fitted to."""
        if self.adapted.support is None:
            raise TaskwiseError(
                "This model does not hold its support, so it cannot do this. Adapt its run again, to all "
                "of the examples: taskwise adapt RUN SUPPORT --out MODEL"
            )
        return self.adapted.support

    @cached_property
    def predictor(self) -> Predictor:
        """Every task's fit."""
        return self.adapted.predictor(self.trained)

    @cached_property
    def latest(self) -> np.ndarray:
        """The time of each task's last support example, or −∞ where there is none, as for the prior."""
        latest, support = np.full(len(self.adapted.tensors["shots"]), -np.inf), self.adapted.support
        if support is not None and support.rows.times is not None:
            np.maximum.at(latest, support.tasks, support.rows.times)
        return latest

    def routes(self, ids: Any, count: int) -> np.ndarray:
        """Find the position of the task of each of `count` queries with these ids. The last is the prior."""
        known = self.adapted.tasks
        if known == [ONE_TASK] and ids is not None and self.trained.likelihood.is_shared:
            _require_one_task(TaskKeys.of(ids))
        if known in ([], [ONE_TASK]) or (ids is None and len(known) == 1):
            return np.zeros(count, int)
        if ids is None or len(ids) != count:
            column = self.trained.config.data.task or "task"
            raise TaskwiseError(
                f"This model holds {len(known)} tasks. Name each row's in the column {column!r}."
            )
        places = self._keys.positions(ids)
        if (places < 0).any():
            strangers = TaskKeys.of(ids)[places < 0].fillna("(empty)").unique()
            warn(
                f"These tasks had no examples, so they are predicted as a typical task: {listing(strangers)}."
            )
        return np.where(places < 0, len(known), places)

    def answer(self, rows: Rows) -> Answers:
        """Answer encoded queries, each with the task at its position in `rows.tasks`."""
        return self.answer_features(rows.with_features(features_of(self.trained, rows.features).numpy()))

    def answer_features(self, rows: Rows) -> Answers:
        """As `answer`, from the encoder's features. A row with no time stands at its task's latest."""
        trained, tasks = self.trained, rows.tasks
        assert tasks is not None
        times = ahead = None
        if rows.times is not None or np.isfinite(self.latest).any():
            latest = self.latest[tasks]
            known = latest if rows.times is None else np.where(np.isnan(rows.times), latest, rows.times)
            times = trained.scenario.clock(known).nan_to_num(neginf=0)
            ahead = trained.scenario.steps_ahead(torch.from_numpy(known), torch.from_numpy(latest))
            self._warn_if_untested(ahead)
        features = torch.from_numpy(rows.features)
        prediction, strangeness = self.adapted.predict(trained, self.predictor, features, tasks, times)
        drift, weights = (None if v is None else torch.from_numpy(v) for v in (rows.drift, rows.weights))
        return Answers(
            trained.distribution(prediction, self.sizes(tasks), ahead, drift, weights), strangeness
        )

    def sizes(self, tasks: np.ndarray) -> Tensor:
        """Find the calibrated size of the task at each of these positions."""
        present, places = np.unique_inverse(tasks)  # a model may hold far more tasks than are asked about
        return self.trained.sizes(self.adapted.tensors["shots"][present])[places]

    def _warn_if_untested(self, ahead: Tensor | None) -> None:
        widening = self.trained.calibration.widening if self.trained.calibration else None
        if (
            ahead is not None
            and widening
            and widening.reach
            and (untested := int((ahead > 1.001 * widening.reach).sum()))
        ):
            reach = float(self.trained.scenario.horizons(torch.tensor(widening.reach)))
            warn(
                f"{untested:,} rows lie more than {reach:g} past their support in "
                f"{self.trained.config.data.order!r}, which is further than this forecast was tested. Their "
                "intervals are widened for that. Update the model with later rows, or fit with a longer "
                "--horizon."
            )

    def __getstate__(self) -> dict[str, Any]:
        return {"trained": self.trained, "adapted": self.adapted}  # a predictor holds functions

    @cached_property
    def _keys(self) -> TaskKeys:
        return TaskKeys(self.adapted.tasks)


def query_rows(trained: Trained, queries: Queries) -> Rows:
    """Encode queries, and note each one that cannot be answered."""
    problems, rows = trained.scenario.problems(queries), trained.preprocessing.encode_inputs(queries.inputs)
    weights = None if queries.weights is None else queries.weights / trained.preprocessing.mean_weight
    return replace(rows, times=queries.times, weights=weights, problems=rows.problems | problems)


def _require_one_task(keys: pd.Series) -> None:
    if len(names := keys.dropna().unique()) > 1:
        raise TaskwiseError(
            f"The support named no task, and these rows are of several: {listing(names)}. Adapt to a support "
            "that has the task column or, if they are all one task, leave that column out here."
        )
