"""A model's answers to labelled rows, beside the truth. Evaluating and monitoring both start from these."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import torch

from taskwise.data.collection import Collection
from taskwise.data.formats import name_of
from taskwise.data.rows import Rows
from taskwise.data.task_keys import ONE_TASK
from taskwise.errors import TaskwiseError, listing, warn
from taskwise.inference.answering import Answerer, Answers
from taskwise.inference.labels import codes_of
from taskwise.inference.support import features_of
from taskwise.inference.updating.matching import Description, keys

Answering = Callable[[Collection], Answers]


class NothingToScore(TaskwiseError):
    """No labelled row has an answer."""


@dataclass(frozen=True)
class Scored:
    """The n rows that can be scored.

    Attributes:
        answerer: The model.
        data: The rows as they were read.
        rows: Their features from the encoder, their tasks' positions in the model, and their `codes_of`.
        answers: What the model says of each.
        are_support: Whether these are the model's own examples, because no others were given.
    """

    answerer: Answerer
    data: Collection
    rows: Rows
    answers: Answers
    are_support: bool

    @classmethod
    def of(cls, answerer: Answerer, data: Collection, answer: Answering | None = None) -> Self:
        """Answer the rows that have an answer and a finite label, and that the model was not adapted to.

        `answer` takes the model's place, as when other targets inform this one.
        """
        trained = answerer.trained
        trained.scenario.require_support(data)
        rows, codes = trained.preprocessing.encode(data), codes_of(trained.likelihood, data.labels)
        if not len(usable := rows.usable[np.isfinite(codes[rows.usable])]):
            why = rows.problems.get(0, "its trial failed")
            raise NothingToScore(f"No example can be scored: {name_of(data, 0)} ({why}). Give others.")
        data, rows = data[usable], replace(rows, targets=codes)[usable]
        ids = None if data.tasks is None or (data.tasks == ONE_TASK).all() else data.tasks
        encoded = replace(rows, tasks=answerer.routes(ids, len(rows)))
        rows = encoded.with_features(features_of(trained, encoded.features).numpy())
        is_support = _are_support(answerer, data, encoded, rows.features)
        if is_support.any() and not is_support.all():
            named = listing(name_of(data, row) for row in np.flatnonzero(is_support).tolist())
            warn(f"Left out {is_support.sum():,} examples that the model was adapted to: {named}.")
            data, rows = data[np.flatnonzero(~is_support)], rows[~is_support]
        answers = answerer.answer_features(rows) if answer is None else answer(data)
        return cls(answerer, data, rows, answers, bool(is_support.all()))

    @property
    def codes(self) -> np.ndarray:
        """Each row's encoded label."""
        assert self.rows.targets is not None
        return self.rows.targets

    @property
    def routes(self) -> np.ndarray:
        """The position of each row's task in the model. All tasks without support share the last."""
        assert self.rows.tasks is not None
        return self.rows.tasks

    @property
    def target(self) -> str:
        """What messages call the labels."""
        return self.answerer.trained.config.data.target or "y"

    def unknown_classes(self) -> list[str]:
        """List the labels that are none of the model's classes."""
        is_unknown = (self.codes < 0) & bool(self.answerer.trained.likelihood.classes)
        return list(map(str, pd.unique(self.data.labels[is_unknown])))

    def tasks(self) -> tuple[np.ndarray, list[str]]:
        """Number the rows' tasks from 0, and return the numbers and the tasks' keys."""
        if self.data.tasks is None or not self.answerer.trained.likelihood.is_shared:
            return np.zeros(len(self.rows), int), [ONE_TASK]
        numbers, names = pd.factorize(self.data.tasks)
        return numbers, list(names)


def _are_support(answerer: Answerer, data: Collection, encoded: Rows, features: np.ndarray) -> np.ndarray:
    """Say which rows the model holds. None counts where equal rows may be separate observations."""
    trained, support = answerer.trained, answerer.adapted.support
    if support is None or not len(support.rows) or support.may_repeat(trained):
        return np.zeros(len(data), bool)
    rows = Description(encoded.tasks, targets=np.asarray(encoded.targets)[:, None])
    rows = rows.with_inputs(trained, support, data.inputs, encoded, torch.from_numpy(features))
    ours, theirs = keys(trained, Description.of(trained, support), rows)
    return np.isin(theirs, ours)
