"""A table's task, target and order columns, told apart from its features."""

import numpy as np
import pandas as pd

from taskwise.config import DataConfig
from taskwise.data.collection import Collection
from taskwise.data.tables.cells import Dialect, as_text, header_key, holds_dates
from taskwise.data.task_keys import ONE_TASK, TaskKeys
from taskwise.errors import TaskwiseError, listing, unknown, warn


def find_column(frame: pd.DataFrame, name: str) -> object | None:
    """The column of that name, whatever its letter case and spacing."""
    matches = [column for column in frame.columns if str(column) == name]
    matches = matches or [column for column in frame.columns if header_key(column) == header_key(name)]
    if len(matches) > 1:
        raise TaskwiseError(f"The table has more than one column named {name!r}. Rename all but one.")
    return matches[0] if matches else None


def require_column(frame: pd.DataFrame, name: str) -> object:
    column = find_column(frame, name)
    if column is None:
        raise unknown("column", name, map(str, frame.columns))
    return column


def task_keys(frame: pd.DataFrame, task: str | None) -> pd.Series | None:
    """Each row's task key, or NA where the cell is empty. The result is None without the column."""
    column = None if task is None else find_column(frame, task)
    return None if column is None else TaskKeys.of(frame[column])


def from_table(
    frame: pd.DataFrame, config: DataConfig, origin: str | None = None, training: bool = True
) -> Collection:
    """Outside training the task, order and dropped columns may be absent."""
    if config.target is None or (training and config.task is None):
        raise TaskwiseError(
            "A table needs --task, the column that names each row's task, and --target, the column to "
            f"predict. Its columns are: {listing(frame.columns, 30)}."
        )
    if config.task is not None and header_key(config.task) == header_key(config.target):
        raise TaskwiseError(f"--task and --target are both {config.task!r}. They must be different columns.")
    target = require_column(frame, config.target)
    named = [name for name in (config.task, config.order, *config.drop) if name is not None]
    if training:
        for name in named + config.categorical:
            require_column(frame, name)
    tasks = task_keys(frame, config.task)
    tasks = pd.Series(ONE_TASK, frame.index) if tasks is None else tasks
    excluded = [find_column(frame, name) for name in named if name != config.order or name in config.drop]
    dialect = Dialect.of(frame.drop(columns=excluded, errors="ignore"), config.decimal, config.day_first)
    labels = _labels(frame[target], dialect, config.problem)
    complete = (labels.notna() & tasks.notna()).to_numpy()
    times = None
    if config.order is not None and (order := find_column(frame, config.order)) is not None:
        times = dialect.days(frame[order]) if holds_dates(frame[order]) else dialect.numbers(frame[order])
        complete = complete & ~np.isnan(times)
    if not complete.any():
        raise TaskwiseError(f"No row has both a task and a value in {config.target!r}. Fill that column.")
    if not complete.all():
        rows = frame.index[~complete]
        warn(f"Left out rows that lack their task, target or order: {listing(rows)}.")
    inputs = frame.drop(columns=[target, *excluded], errors="ignore")[complete]
    inputs.attrs["dialect"] = dialect
    return Collection(
        "table",
        inputs,
        _narrowed(labels[complete]),
        tasks[complete].to_numpy(object),
        times=None if times is None else times[complete],
        origin=origin,
        dated=times is not None and holds_dates(frame[order]),
    )


def _labels(column: pd.Series, dialect: Dialect, problem: str | None) -> pd.Series:
    """Numbers where the cells are numbers, else text in its first spelling; typed columns as they are."""
    if not pd.api.types.is_string_dtype(column):
        if pd.api.types.is_float_dtype(column):
            dialect.numbers(column)  # refuses infinities
        return column
    text = as_text(column)
    is_file = "separator" in column.attrs
    share, padded = dialect.numeric_share(column), text.str.fullmatch(r"0\d+").any()
    many = text.nunique() > 20 and problem is None
    if problem == "regression" or (many and share > 0.8) or (is_file and share == 1 and not padded):
        numbers = pd.Series(dialect.numbers(column), column.index)
        return numbers.astype("Int64") if text.dropna().str.fullmatch(r"-?\d{1,15}").all() else numbers
    text = text.mask(as_text(column, keep_words=True).str.lower() == "none", column.str.strip())  # a class
    return text.groupby(text.str.casefold()).transform("first") if text.notna().any() else text


def _narrowed(labels: pd.Series) -> np.ndarray:
    """A plain array, of numbers if they all are."""
    return pd.Series(labels.to_numpy(object)).infer_objects().to_numpy()
