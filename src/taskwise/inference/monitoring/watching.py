"""Reading the rows to monitor, and making every comparison that they and the model allow."""

import os
from contextlib import suppress
from dataclasses import replace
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
from taskwise.inference.labels import are_labelled, read_labelled
from taskwise.inference.monitoring.columns import ColumnWatch, has_columns
from taskwise.inference.monitoring.errors import error_checks
from taskwise.inference.monitoring.result import Monitoring
from taskwise.inference.monitoring.shifts import Placed
from taskwise.inference.monitoring.unfamiliar import unfamiliar_check
from taskwise.inference.new_categories import new_categories
from taskwise.inference.scored import Answering, NothingToScore, Scored
from taskwise.models.trained import Trained


def read_watched(trained: Trained, given: Any) -> tuple[Queries, Collection | None]:
    """Read inputs in any form that `predict` or `adapt` takes, and those of them that have labels."""
    labelled: Any
    if isinstance(given, tuple) and len(given) in (2, 3) and not isinstance(given[0], str | os.PathLike):
        queries = trained.format.queries(given[0], trained.config.data)
        queries = replace(queries, tasks=given[2], misnamed_tasks=None) if len(given) == 3 else queries
        labelled = given
    else:
        queries = trained.format.queries(given, trained.config.data)
        is_filled = are_labelled(trained, queries.shown)
        labelled = (
            queries.shown[is_filled] if is_filled.any() else given if _holds_labels(trained, given) else None
        )
    if not len(queries.shown):
        raise TaskwiseError(
            "There are no rows to monitor. Give some recent ones: a hundred or more work best."
        )
    if queries.misnamed_tasks:
        raise TaskwiseError(queries.misnamed_tasks)
    return queries, None if labelled is None else read_labelled(trained, labelled)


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
    tasks, names = _numbered(answerer, queries, rows)
    categories = new_categories(trained.format, queries.inputs, rows.features)
    found = Monitoring(
        rows=len(rows),
        labelled=0 if scored is None or scored.are_support else len(scored.rows),
        checks=[],
        new_tasks=[name for name in names[len(answerer.adapted.tasks) :] if name != ONE_TASK],
        new_categories={
            name: list(cells.dropna().unique()) for name, cells in categories.items() if cells.any()
        },
        unanswered=[
            f"{trained.format.name(queries.inputs, row)} ({why})" for row, why in rows.problems.items()
        ],
    )
    if has_columns(trained):
        columns = ColumnWatch(
            trained, answerer.adapted.support, rows.features, Placed(tasks, rows.times), names
        )
        found = replace(found, checks=list(columns.checks()), unchecked=_limits_of_columns(answerer))
    elif (unfamiliar := unfamiliar_check(answerer, rows)) is not None:
        check, strangest = unfamiliar
        found = replace(
            found,
            checks=[check],
            unfamiliar=[trained.format.name(queries.inputs, row) for row in strangest.tolist()],
        )
    else:
        found = replace(
            found, unchecked=["The inputs are not compared, as the model holds too few examples like them."]
        )
    if scored is not None and not scored.are_support and trained.calibration is not None:
        return replace(found, checks=[*found.checks, *error_checks(scored)])
    why = (
        "no row has both a label and an answer"
        if scored is None
        else "the model was adapted to these very examples"
        if scored.are_support
        else "the model is not calibrated"
    )
    if not found.checks and not has_columns(trained):
        raise TaskwiseError(
            f"Nothing can be compared: the model holds too few examples like these inputs, and {why}. "
            "Update it with two or more examples of each class or task, and six in all."
        )
    return replace(found, unchecked=[*found.unchecked, f"The errors are not compared, as {why}."])


def _numbered(answerer: Answerer, queries: Queries, rows: Rows) -> tuple[np.ndarray, list[str]]:
    """Number each row's task as the model does, and each task without support after those. Name them all."""
    tasks, names = np.array(rows.tasks), list(answerer.adapted.tasks)
    if queries.tasks is None:
        return tasks, names or [ONE_TASK]
    is_new = tasks == len(names)
    numbers, strangers = pd.factorize(TaskKeys.of(queries.tasks)[is_new].fillna("(empty)"))
    tasks[is_new] += numbers
    return tasks, [*names, *strangers]


def _limits_of_columns(answerer: Answerer) -> list[str]:
    if answerer.trained.profile is not None:
        return []
    return [
        "This model is of an older release, which kept only each column's mean and variance. Fit again to "
        "have spreads, ranges and empty cells tested too."
    ]
