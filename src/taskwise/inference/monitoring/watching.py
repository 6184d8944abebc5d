"""Reading the rows to monitor, and making every comparison that they and the model allow."""

import os
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from taskwise.data.arrays.reading import is_npz, read_npz
from taskwise.data.base import Queries
from taskwise.data.collection import Collection
from taskwise.data.rows import Rows
from taskwise.data.task_keys import ONE_TASK, TaskKeys
from taskwise.errors import TaskwiseError, quietly
from taskwise.inference.answering import Answerer, query_rows
from taskwise.inference.labels import are_labelled, is_labelled_tuple, read_labelled
from taskwise.inference.monitoring.columns import ColumnWatch, has_columns
from taskwise.inference.monitoring.errors import error_checks
from taskwise.inference.monitoring.result import Monitoring
from taskwise.inference.monitoring.shifts import Placed
from taskwise.inference.monitoring.unfamiliar import unfamiliar_check
from taskwise.inference.new_categories import new_categories
from taskwise.inference.scored import Answering, NothingToScore, Scored
from taskwise.models.trained import Trained

_FEW = 50  # with fewer rows the result says that it has little power
_OLDER = (
    "This model's run is of an older release, which kept only each column's mean and variance. Fit again to "
    "have spreads, ranges and empty cells tested too."
)


def read_watched(trained: Trained, given: Any) -> tuple[Queries, Collection | None]:
    """Read inputs in any form that `predict` or `adapt` takes, and those of them that have labels."""
    inputs, _, *tasks = given if is_labelled_tuple(given) else (given, None)
    queries = trained.format.queries(inputs, trained.config.data)
    if not len(queries.shown):
        raise TaskwiseError("There are no rows to monitor. Give recent ones, at best a hundred or more.")
    if tasks:
        queries = replace(queries, tasks=tasks[0])
    elif queries.misnamed_tasks:
        raise TaskwiseError(queries.misnamed_tasks)
    if is_labelled_tuple(given) or _holds_labels(trained, given):
        return queries, read_labelled(trained, given)
    is_filled = are_labelled(trained, queries.shown)
    return queries, read_labelled(trained, queries.shown[is_filled]) if is_filled.any() else None


def _holds_labels(trained: Trained, given: Any) -> bool:
    """Whether this is a file of arrays with `y`, or a folder in which some folders are named as classes."""
    if is_npz(given):
        return "y" in read_npz(Path(given), required="x")
    if not (isinstance(given, str | os.PathLike) and (folder := Path(given).expanduser()).is_dir()):
        return False
    return any((folder / str(label)).is_dir() for label in trained.likelihood.classes or ())


def watch(
    answerer: Answerer, queries: Queries, labelled: Collection | None, answer: Answering | None = None
) -> Monitoring:
    """Compare the queries, and the errors on the `labelled` ones. `Monitoring.of` finishes the result.

    `answer` is as for `Scored.of`.
    """
    trained, scored = answerer.trained, None
    with quietly():  # new tasks, new categories and rows without an answer are in the result
        rows = query_rows(trained, queries)
        rows = replace(rows, tasks=answerer.routes(queries.tasks, len(rows)))
        with suppress(NothingToScore):
            scored = None if labelled is None else Scored.of(answerer, labelled, answer)
    found = _of_inputs(answerer, queries, rows)
    if scored is None:
        why = "no row has both a label and an answer"
    elif scored.are_support:
        why = "the model was adapted to these very examples"
    elif trained.calibration is None:
        why = "the model is not calibrated"
    else:
        checks, lacking = list(error_checks(scored)), scored.unknown_classes()
        categories = found.new_categories | ({scored.target: lacking} if lacking else {})
        return replace(
            found, labelled=len(scored.rows), checks=found.checks + checks, new_categories=categories
        )
    if not found.checks and not has_columns(trained):
        raise TaskwiseError(
            f"Nothing can be compared: the model holds too few examples like these inputs, and {why}. "
            "Update it with two or more examples of each class or task, and six in all."
        )
    return replace(found, unchecked=[*found.unchecked, f"The errors are not compared, as {why}."])


def _of_inputs(answerer: Answerer, queries: Queries, rows: Rows) -> Monitoring:
    """Compare the inputs column by column or, where they have no columns, with the model's examples."""
    trained, (tasks, names) = answerer.trained, _numbered(answerer, queries, rows)
    name = partial(trained.format.name, queries.inputs)
    limits, unfamiliar = ["So few rows can show only a large change."] * (len(rows) < _FEW), []
    if has_columns(trained):
        placed = Placed(tasks, rows.times)
        checks = list(ColumnWatch(trained, answerer.adapted.support, rows.features, placed, names).checks())
        limits += [_OLDER] * (trained.profile is None)
    elif (measured := unfamiliar_check(answerer, rows)) is not None:
        checks, unfamiliar = [measured[0]], list(map(name, measured[1].tolist()))
    else:
        checks, limits = [], ["The inputs are not compared, as the model holds too few examples like them."]
    categories = new_categories(trained.format, queries.inputs, rows.features).items()
    return Monitoring(
        rows=len(rows),
        labelled=0,
        checks=checks,
        new_tasks=[task for task in names[len(answerer.adapted.tasks) :] if task != ONE_TASK],
        new_categories={column: list(cells.dropna().unique()) for column, cells in categories if cells.any()},
        unanswered=[f"{name(row)} ({why})" for row, why in rows.problems.items()],
        unfamiliar=unfamiliar,
        unchecked=limits,
    )


def _numbered(answerer: Answerer, queries: Queries, rows: Rows) -> tuple[np.ndarray, list[str]]:
    """Number each row's task as the model does, and each task without support after those. Name them all."""
    tasks, names = np.array(rows.tasks), list(answerer.adapted.tasks)
    if queries.tasks is None:
        return tasks, names or [ONE_TASK]
    is_new = tasks == len(names)
    numbers, strangers = pd.factorize(TaskKeys.of(queries.tasks)[is_new].fillna("(empty)"))
    tasks[is_new] += numbers
    return tasks, [*names, *strangers]
