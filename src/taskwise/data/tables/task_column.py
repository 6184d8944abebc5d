"""Noticing that a later table holds many tasks, under another name than the run's task column has."""

import difflib
import re
from collections.abc import Sequence

import pandas as pd

from taskwise.config import DataConfig
from taskwise.data.tables.cells import as_strings, header_key
from taskwise.data.tables.headers import Headers
from taskwise.data.task_keys import TaskKeys

_ID_WORDS = r"\b(id|code|key|name|no|nr|num|number|ref)\b"


def misnamed_tasks(
    frame: pd.DataFrame, unknown: Sequence[object], known: Sequence[str], config: DataConfig
) -> str | None:
    """The message that refuses a table whose tasks are in the wrong column, or None if it is one task.

    Args:
        frame: A support or some queries.
        unknown: Its headers that the run does not know.
        known: The keys of some training tasks.
        config: The run's settings.
    """
    headers = Headers(frame)
    if len(config.task_columns) != 1 or headers.find(task := config.task_columns[0]) is not None:
        return None
    order = headers.find(config.order)
    times = None if order is None else as_strings(frame[order])
    columns = {header: TaskKeys.of(as_strings(cells)) for header, cells in frame.items() if header in unknown}
    evidence = {
        header: _evidence(str(header), ids, task, known, times)
        for header, ids in columns.items()
        if ids.nunique() > 1
    }
    if not any(evidence.values()):
        return None
    likely = max(evidence, key=evidence.__getitem__)
    return (
        f"The table has no column {task!r}, and {likely!r} seems to name {columns[likely].nunique():,} "
        f"tasks. Rename it to {task!r}. If all the rows are one task, remove it."
    )


def _evidence(header: str, ids: pd.Series, task: str, known: Sequence[str], times: pd.Series | None) -> int:
    """How many signs there are that these ids, of which some differ, name tasks."""
    distinct = pd.Series(ids.dropna().unique())
    if distinct.str.fullmatch(r"-?\d*[.,]\d+").any():  # measurements
        return 0
    has_near_name = difflib.SequenceMatcher(None, _stem(header), _stem(task)).ratio() >= 0.8
    are_groups = len(distinct) <= len(ids) / 2
    are_blocks = are_groups and ids.ne(ids.shift()).sum() == len(distinct)
    has_id_name = bool(re.search(_ID_WORDS, _words(header)))
    # Whole numbers match the known ids by chance, as a rating or a stock level would.
    are_many = are_groups and len(distinct) > max(24, len(known) / 2)
    is_distinctive = (
        not distinct.str.fullmatch(r"0|[1-9]\d{0,4}").all()
        or (are_blocks and len(distinct) > 4)
        or (are_groups and has_id_name)
        or are_many
    )
    are_known = (TaskKeys(known).positions(distinct) >= 0).mean() >= 0.5
    patterns = {_pattern(key) for key in known if re.search(r"\d", key) and not key.isdecimal()}
    look_known = distinct.map(_pattern).isin(patterns).mean() > 0.8
    restarts_time = (
        times is not None
        and are_groups
        and times.duplicated(keep=False).mean() > 0.8
        and not pd.DataFrame({"id": ids.to_numpy(), "time": times.to_numpy()}).duplicated().any()
    )
    signs = (
        has_near_name,
        are_known and is_distinctive,
        look_known,
        has_id_name and are_blocks,
        restarts_time,
    )
    return sum(map(bool, signs))


def _words(header: str) -> str:
    return header_key(re.sub(r"(?<=[a-z])(?=[A-Z])|\W", " ", header))


def _stem(header: str) -> str:
    """The name without a word that only says it is an id, so that `ShopID` and `shop no` are `shop`."""
    return re.sub(rf"{_ID_WORDS}|id$| ", "", _words(header)) or _words(header)


def _pattern(key: str) -> str:
    return re.sub(r"\d+", "0", key.casefold())
