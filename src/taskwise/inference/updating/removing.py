"""Reading the rows that are to be removed, and finding them in the support.

They are matched on all that they state. So a table of tasks alone removes whole tasks, one of tasks and times
removes those periods, and a table of labels alone removes whole classes.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from taskwise.data.arrays.reading import as_labels
from taskwise.data.base import Queries
from taskwise.data.copies.rows import occurrence
from taskwise.data.query_files import from_files
from taskwise.data.tables.cells import as_text, header_key
from taskwise.data.tables.format import TableFormat
from taskwise.data.tables.headers import Headers, named_columns
from taskwise.data.task_keys import ONE_TASK, TaskKeys
from taskwise.data.text.reading import is_table
from taskwise.errors import TaskwiseError, listing, quietly
from taskwise.inference.labels import codes_of, is_labelled_tuple, labels_in
from taskwise.inference.support import Support, features_of
from taskwise.inference.updating.matching import Description, keys
from taskwise.models.trained import Trained


@dataclass(frozen=True)
class Removal:
    """The rows to remove.

    Attributes:
        rows: What they state. A target that a row leaves empty is NaN.
        names: What messages call each.
    """

    rows: Description
    names: list[str]

    @classmethod
    def read(cls, trained: Trained, support: Support, given: Any) -> Self:
        """Read them in any form that `adapt` or `predict` takes, or as a table with fewer columns."""
        if is_labelled_tuple(given):
            queries, columns = _queries(trained, given[0])
            queries = replace(queries, tasks=given[2]) if len(given) == 3 else queries
            labels = pd.Series(as_labels(given[1], len(queries.shown)))
        else:
            queries, columns = _queries(trained, given)
            labels = labels_in(trained, queries.shown)
        if not len(queries.shown):
            raise TaskwiseError("There are no rows to remove. List them, or leave out --remove.")
        rows = Description(_positions(trained, support, queries.tasks), columns=columns)
        if len(labels):
            codes = pd.Series(codes_of(support.likelihood, labels.to_numpy()), labels.index)
            rows = replace(rows, targets=codes.reindex(range(len(queries.shown))).to_numpy(float)[:, None])
        if queries.inputs is None:
            return cls(rows, [f"row {row}" for row in queries.shown.index])
        if columns == [] and queries.times is None and rows.targets is None and rows.tasks is None:
            raise TaskwiseError(
                f"The model cannot find rows by {listing(queries.shown.columns)}. Give their inputs or, to "
                "start again without any rows, adapt the run."
            )
        with quietly():
            encoded = replace(trained.preprocessing.encode_inputs(queries.inputs), times=queries.times)
        features = features_of(trained, encoded.features)
        rows = rows.with_inputs(trained, support, queries.inputs, encoded, features)
        return cls(rows, [trained.format.name(queries.inputs, row) for row in range(len(encoded))])

    def find(self, trained: Trained, known: Description) -> tuple[np.ndarray, np.ndarray]:
        """Return which of the `known` rows go, and which of these rows were found among them.

        A row that states all of its inputs and a target takes one replicate with it, the last. Any other
        takes all that match.
        """
        assert known.inputs is not None
        goes, is_found = np.zeros(len(known.inputs), bool), np.zeros(len(self.names), bool)
        targets = np.zeros((len(self.names), 0)) if self.rows.targets is None else self.rows.targets
        patterns, places = np.unique(~np.isnan(targets), axis=0, return_inverse=True)
        for number, stated in enumerate(patterns if len(goes) else ()):
            rows = places.ravel() == number
            sought = replace(self.rows[rows], targets=targets[rows][:, stated] if stated.any() else None)
            if sought.targets is not None and known.targets is not None:
                ours, theirs = keys(trained, replace(known, targets=known.targets[:, stated]), sought)
            elif sought.inputs is not None:
                ours, theirs = keys(trained, known, sought)
            else:
                continue
            is_whole_row = stated.any() and sought.inputs is not None and sought.columns is None
            wanted = np.append(np.bincount(theirs), 0)[ours]
            goes |= occurrence(ours[::-1])[::-1] < wanted if is_whole_row else wanted > 0
            is_found[rows] = np.isin(theirs, ours)
        return goes, is_found

    def require_found(self, is_found: np.ndarray) -> None:
        """Refuse the whole removal if any of its rows is not in the model."""
        if not is_found.all():
            absent = [name for name, found in zip(self.names, is_found, strict=True) if not found]
            raise TaskwiseError(
                f"The model does not hold {len(absent):,} of the {len(is_found):,} rows to remove: "
                f"{listing(absent)}. Nothing was changed. A row must agree with an example in all it states. "
                "Correct them or leave them out, or state less, such as the inputs without the target."
            )


def without_blank_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Leave out the rows that state nothing."""
    is_filled = [as_text(cells, keep_words=True).notna().to_numpy() for _, cells in table.items()]
    return table[np.any(is_filled, axis=0)] if is_filled else table


def _queries(trained: Trained, given: Any) -> tuple[Queries, list[str] | None]:
    """Return the rows as queries and, if a table lacks some of the model's columns, those that it has."""
    form, config = trained.format, trained.config.data
    if not isinstance(form, TableFormat):
        if config.text and is_table(given) and not str(given).lower().endswith(".txt"):
            given = without_blank_rows(from_files(given, config, config.text).inputs)
            if list(map(header_key, given)) == [header_key(config.target)]:
                return Queries(None, None, given), None
        return form.queries(given, config), None
    frame = from_files(given, config, form.names).inputs
    if not isinstance(frame, pd.DataFrame):
        return form.queries(given, config), None
    frame, headers = without_blank_rows(frame), Headers(frame)
    absent = [name for name in form.names if headers.find(name) is None]
    if not absent:
        return form.queries(frame, config), None
    known = {*map(header_key, [*form.names, *named_columns(config)])}
    if strangers := [header for header in frame.columns if header_key(header) not in known]:
        raise TaskwiseError(
            f"The rows to remove lack the columns {listing(absent)}, and cannot be found by "
            f"{listing(strangers)}, which the model does not hold. Rename those, or leave them out."
        )
    queries = form.queries(frame.assign(**dict.fromkeys(absent, np.nan)), config)
    has_order, stated = headers.find(config.order) is not None, [n for n in form.names if n not in absent]
    return replace(queries, times=queries.times if has_order else None), stated


def _positions(trained: Trained, support: Support, ids: Any) -> np.ndarray | None:
    """Find each id's task in the support. The result is None where there is no task to compare."""
    if support.names == [ONE_TASK] or (ids is None and len(support.names) < 2):
        return None
    if ids is None and trained.format.inputs_can_coincide:
        raise TaskwiseError(
            f"This model holds {len(support.names):,} tasks. Name the task of each row to remove in the "
            f"column {trained.config.data.task or 'task'!r}."
        )
    return None if ids is None else TaskKeys(support.names).positions(ids)
