"""Splitting a table into its tasks, targets, times and inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from taskwise.config import DataConfig
from taskwise.data.collection import Collection
from taskwise.data.lookalikes import warn_of_lookalikes
from taskwise.data.tables.calendar import Calendar
from taskwise.data.tables.cells import Dialect, as_text, header_key, holds_dates, is_typed
from taskwise.data.tables.headers import Headers
from taskwise.data.tables.numbers import CURRENCIES
from taskwise.data.tables.series import require_on_calendar, require_one_row_per_time
from taskwise.data.tables.trials import finished_trials, trial_scores
from taskwise.data.task_keys import ONE_TASK, TaskKeys
from taskwise.errors import TaskwiseError, listing, warn


@dataclass(frozen=True)
class Training:
    """What a run's training table says about how to read a later one.

    Attributes:
        dialect: How it spelled its numbers and dates.
        quantities: The names of its inputs that were numbers or dates.
        tasks: The keys of some of its tasks.
    """

    dialect: Dialect
    quantities: Sequence[str]
    tasks: Sequence[str]

    def dialect_of(self, frame: pd.DataFrame, config: DataConfig) -> Dialect:
        """A later table's dialect. Categories such as 64,64 and unknown columns have no say in it."""
        keys = {*map(header_key, [*self.quantities, config.target, config.order])}
        return Dialect.of(
            frame.loc[:, [header_key(name) in keys for name in frame.columns]], config, self.dialect
        )


def find_column(frame: pd.DataFrame, name: str) -> object | None:
    """The column of that name, or None. To look up many, use `Headers`."""
    return Headers(frame).find(name)


def require_column(frame: pd.DataFrame, name: str) -> object:
    """The column of that name, or an error that suggests the nearest."""
    return Headers(frame).require(name)


def task_ids(frame: pd.DataFrame, names: list[str]) -> pd.Series | pd.DataFrame | None:
    """Each row's task id as it was given, in the one or more columns of these names. None without them."""
    headers = Headers(frame)
    if all(headers.find(name) is None for name in names):
        return None
    columns = [headers.require(name) for name in names]
    return frame[columns if len(columns) > 1 else columns[0]]


def from_table(
    frame: pd.DataFrame,
    config: DataConfig,
    origin: str | None = None,
    training: bool = True,
    trained: Training | None = None,
) -> Collection:
    """Collect the rows that have a task, a target and a time. `inputs.attrs` holds the table's dialect.

    Args:
        frame: The table.
        config: The settings that name its columns.
        origin: The path that it was read from.
        training: Whether it is training data. If not, the task, order and dropped columns may be absent.
        trained: What training learned, if this is a later table.
    """
    if config.target is None or (training and not config.task_columns):
        raise TaskwiseError(
            "A table needs --task, the column that names each row's task, and --target, the column to "
            "predict. To sort texts into classes, give --text in place of --task. "
            f"Its columns are: {listing(frame.columns, 30)}."
        )
    if header_key(config.target) in map(header_key, config.task_columns):
        raise TaskwiseError(
            f"--task and --target are both {config.target!r}. They must be different columns."
        )
    frame = frame if config.goal is None else finished_trials(frame, config)
    headers = Headers(frame)
    target, order = headers.require(config.target), headers.find(config.order)
    for name in (
        filter(None, (*config.task_columns, config.order, *config.drop, *config.categorical, *config.text))
        if training
        else ()
    ):
        headers.require(name)
    # Several task columns stay among the inputs, so that a new class in a known school borrows from it.
    lone_key = config.task_columns if len(config.task_columns) == 1 else []
    excluded = [headers.find(name) for name in (*lone_key, *config.drop)]
    tasks = _tasks(frame, config, trained.tasks if trained else ())
    declared = map(headers.find, (*config.task_columns, *config.categorical, *config.text))
    unread = [column for column in (*excluded, *declared) if column not in (target, order)]
    readable = frame.drop(columns=unread, errors="ignore")
    dialect = trained.dialect_of(frame, config) if trained else Dialect.of(readable, config)
    has_task = tasks.notna().to_numpy()
    if config.goal is None:
        labels = _labels(frame[target][has_task], dialect, config.problem)
    else:
        labels = trial_scores(frame[target][has_task], dialect, config, training)
    complete = has_task.copy()
    complete[has_task] = labels.notna()
    if trained is None:
        # A pd.Categorical of dates stays a category unless it is the order.
        dated = [
            name
            for name, dtype in readable.dtypes.items()
            if name == order or (name != target and dtype != "category")
        ]
        dialect = dialect.with_calendars(
            readable.loc[complete, dated], order, pd.factorize(tasks[complete])[0]
        )
    times = np.full(len(frame), np.nan)
    if order is not None:
        read = dialect.times(frame[order][complete])
        require_on_calendar(read)
        times[complete] = read.values
        if complete.any() and np.isnan(read.values).all():
            raise TaskwiseError(f"No row has a time in {config.order!r}. Fill that column.")
        complete &= ~np.isnan(times)
    if not complete.any():
        raise TaskwiseError(f"No row has both a task and a value in {config.target!r}. Fill that column.")
    if not complete.all():
        warn(f"Left out rows that lack their task, target or order: {listing(frame.index[~complete])}.")
    inputs = frame.drop(columns=[target, *excluded], errors="ignore")[complete]
    inputs.attrs["dialect"] = dialect
    calendar = dialect.calendar(order)
    if order is not None and _is_one_series_per_task(calendar, config, trained is None):
        require_one_row_per_time(frame[complete], tasks[complete], times[complete], config)
    return Collection(
        "table",
        inputs,
        _as_array(labels[complete[has_task]], config.problem),
        tasks[complete].to_numpy(object),
        times=None if order is None else times[complete],
        origin=origin,
        dated=order is not None and (calendar is not None or holds_dates(frame[order])),
        caseless=True,
    )


def _tasks(frame: pd.DataFrame, config: DataConfig, known: Sequence[str]) -> pd.Series:
    ids = task_ids(frame, config.task_columns)
    if ids is None:
        return pd.Series(ONE_TASK, frame.index)
    tasks = TaskKeys.of(ids, known)
    warn_of_lookalikes(f"Column {config.task!r}", tasks)
    return tasks


def _is_one_series_per_task(calendar: Calendar | None, config: DataConfig, fitting: bool) -> bool:
    """Regular dates are a series unless the user says otherwise, and numbers only if the user says so."""
    if config.irregular or config.forecast is False:
        return False
    return fitting and bool(config.forecast) if calendar is None else calendar.period is not None


def _labels(column: pd.Series, dialect: Dialect, problem: str | None) -> pd.Series:
    """The target's cells as numbers or as class names. Names that differ in case take the first spelling."""
    column = column.infer_objects()
    if is_typed(column) or (
        isinstance(column.dtype, pd.CategoricalDtype) and is_typed(column.cat.categories)
    ):
        if pd.api.types.is_float_dtype(column):
            dialect.numbers(column)  # refuses infinities
        return column
    text, share = as_text(column), dialect.numeric_share(column)
    many = text.nunique() > 20 and problem is None
    # A few distinct cells are classes if Python says that they are text, or if they read as 007 or 4G do.
    are_names = text.str.fullmatch(r"0\d+").any() or dialect.unit(column.name) not in ("", "%", *CURRENCIES)
    from_file = "separator" in column.attrs
    if problem == "regression" or (many and share > 0.8) or (from_file and share == 1 and not are_names):
        numbers = pd.Series(dialect.numbers(column), column.index)
        return numbers.astype("Int64") if text.dropna().str.fullmatch(r"-?\d{1,15}").all() else numbers
    if problem is None:
        dialect.warn_if_mostly_numbers(column, "classes")
    if pd.api.types.infer_dtype(column.astype(object), skipna=True) != "string":
        return column
    words = as_text(column, keep_words=True)
    text = text.mask(words.str.lower() == "none", words)  # here "none" names a class
    labels = text.groupby(text.str.casefold().to_numpy()).transform("first") if text.notna().any() else text
    warn_of_lookalikes(f"Column {column.name!r}", labels)
    return labels


def _as_array(labels: pd.Series, problem: str | None) -> np.ndarray:
    """A plain array, of numbers if they all are. Numbers that pandas holds as categories stay classes."""
    values = labels.to_numpy(object)
    if isinstance(labels.dtype, pd.CategoricalDtype) and problem != "regression" and labels.nunique() > 2:
        return values
    return pd.Series(values).infer_objects().to_numpy()
