"""From encoded queries to calibrated answers. Predicting, suggesting and explaining all go through here."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from taskwise.data.base import Encoded
from taskwise.data.task_keys import ONE_TASK, TaskKeys
from taskwise.errors import TaskwiseError, listing, warn
from taskwise.inference.adapted import Adapted, Answers
from taskwise.inference.support import Support, features_of, times_of
from taskwise.learners import Predictor
from taskwise.models.trained import Trained
from taskwise.uncertainty.regions import Intervals, Limits, Sets, region


@dataclass(frozen=True)
class Answerer:
    """A trained metalearner with its adapted tasks: all that is inside a `Model`."""

    trained: Trained
    adapted: Adapted

    @property
    def support(self) -> Support:
        """The examples that the tasks were fitted to."""
        if self.adapted.support is None:
            raise TaskwiseError(
                "This model does not hold its support, as none stored in format 1 does, so it can only "
                "predict. Adapt its run again, to all of the examples: taskwise adapt RUN SUPPORT --out MODEL"
            )
        return self.adapted.support

    @cached_property
    def predictor(self) -> Predictor:
        """Every task's fit."""
        return self.adapted.predictor(self.trained)

    def routes(self, ids: Any, count: int) -> np.ndarray:
        """The position of the task of each of `count` queries with these ids. The last is the prior."""
        known = self.adapted.tasks
        if known == [ONE_TASK] and ids is not None and self.trained.meta.problem.outputs is not None:
            _warn_if_several(TaskKeys.of(ids))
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
            warn(f"These tasks had no support rows, and get the prior's predictions: {listing(strangers)}.")
        return np.where(places < 0, len(known), places)

    def answer(self, encoded: Encoded, tasks: np.ndarray) -> Answers:
        """Predict encoded queries, each with the task at its position in `tasks`."""
        trained = self.trained
        answers = self.answer_features(features_of(trained, encoded), tasks)
        widening = trained.calibration.widening if trained.calibration else None
        if trained.window is None or widening is None:
            return answers
        ahead = times_of(trained, encoded) - self.support.latest[tasks]
        if untested := int((ahead > 1.001 * widening.reach).sum()):
            warn(
                f"{untested:,} rows lie more than {widening.reach * trained.window.step:g} past their "
                f"support in {trained.config.data.order!r}, which is further than this forecast was tested. "
                "Their intervals are extrapolated. Update the model with later rows, or fit with a longer "
                "data.horizon."
            )
        return replace(answers, ahead=ahead)

    def answer_features(self, features: Tensor, tasks: np.ndarray) -> Answers:
        """As `answer`, from the encoder's features. Those do not say how far ahead a forecast looks."""
        return self.adapted.answer(self.trained, self.predictor, features, tasks)

    def limits(self, tasks: np.ndarray, level: float = 0.9) -> Limits:
        """The limits at this level for the task at each of these positions."""
        present, places = np.unique_inverse(tasks)  # a model may hold far more tasks than are asked about
        return self.trained.limits(self.adapted.tensors["shots"][present], level)[places]

    def region(self, answers: Answers, level: float = 0.9) -> Intervals | Sets:
        """The answers' intervals or sets at this level."""
        limits = self.limits(answers.tasks, level)
        return region(answers.prediction, limits, self.trained.targets, answers.ahead)

    def __getstate__(self) -> dict[str, Any]:
        return {"trained": self.trained, "adapted": self.adapted}  # a predictor holds functions

    @cached_property
    def _keys(self) -> TaskKeys:
        return TaskKeys(self.adapted.tasks)


def _warn_if_several(keys: pd.Series) -> None:
    if len(names := keys.dropna().unique()) > 1:
        warn(
            f"The support named no task, so these all get the same fit: {listing(names)}. "
            "To tell them apart, adapt to a support that has the task column."
        )
