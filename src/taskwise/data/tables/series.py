"""Refusing a history whose rows are not one series for each task."""

import numpy as np
import pandas as pd

from taskwise.config import DataConfig
from taskwise.data.tables.calendar import Times
from taskwise.data.tables.cells import as_text, header_key
from taskwise.data.tables.headers import named_columns
from taskwise.data.task_keys import ONE_TASK
from taskwise.errors import TaskwiseError

_FEWEST_TIMES = 4


def require_on_calendar(times: Times) -> None:
    """Refuse rows that mostly lie off the run's calendar, as days do where training had months.

    A few such rows are real observations at unusual times, and keep those times.
    """
    if len(times.problems) > np.isfinite(times.values).sum() / 2:
        first = next(iter(times.problems.values()))
        raise TaskwiseError(f"{len(times.problems):,} rows are not at the run's regular times. {first}.")


def require_one_row_per_time(
    frame: pd.DataFrame, tasks: pd.Series, times: np.ndarray, config: DataConfig
) -> None:
    """Refuse a task that has the same number of different rows at nearly every time: it is several series.

    Copies of a whole row count once. Numbers of rows that vary, as with sales receipts, are not refused.
    """
    keys = pd.DataFrame({"task": tasks.to_numpy(), "time": times})
    if not keys.duplicated().any():
        return
    ignored = {*map(header_key, config.drop)} - {header_key(config.target)}
    codes = pd.DataFrame({name: pd.factorize(as_text(cells))[0] for name, cells in frame.items()})
    used = codes[[name for name in codes.columns if header_key(name) not in ignored]]
    distinct = ~pd.concat([keys, used], axis=1, ignore_index=True).duplicated()
    # How many of each task's times have each number of rows.
    counts = keys[distinct].value_counts().rename("rows").groupby("task").value_counts()
    is_most = (counts >= 0.8 * counts.groupby("task").transform("sum")) & (counts >= _FEWEST_TIMES)
    repeated = [(task, rows) for task, rows in counts.index[is_most] if rows > 1]
    if not repeated:
        return
    task, rows = repeated[0]
    own = (distinct & (keys["task"] == task)).to_numpy()
    named = {*map(header_key, named_columns(config))}
    second_keys = [
        name
        for name, cells in codes[own].items()
        if header_key(name) not in named
        and cells.nunique() <= 2 * rows
        and not pd.DataFrame({"key": cells.to_numpy(), "time": times[own]}).duplicated().any()
    ]
    flags = " ".join(f"--task {name}" for name in (*config.task_columns, *second_keys[:1]))
    if task == ONE_TASK:
        remedy = f"Name each row's task in a column {config.task!r}"
    elif second_keys:
        remedy = f"Column {second_keys[0]!r} tells them apart, so fit with {flags}"
    else:
        remedy = f"Add the column that tells them apart, and fit with {flags} --task COLUMN"
    whose = "The table" if task == ONE_TASK else f"Task {task!r}"
    raise TaskwiseError(
        f"{whose} has {rows} different rows at each time in {config.order!r}, so it seems to be several "
        f"series. {remedy}. Or sum them into one row, or give each its own time. If they are replicates, and "
        "no forecast is wanted, fit with --no-forecast."
    )
