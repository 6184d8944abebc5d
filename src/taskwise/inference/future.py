"""The rows of a forecast's next periods, made for the user."""

from typing import Any

import numpy as np
import pandas as pd

from taskwise.data.tables.columns import Category, Number
from taskwise.data.tables.columns.logarithm import Logarithm
from taskwise.data.tables.format import TableFormat
from taskwise.data.task_keys import ONE_TASK, parts_of
from taskwise.errors import TaskwiseError, counted, listing, warn
from taskwise.inference.answering import Answerer
from taskwise.models.trained import Trained
from taskwise.scenarios import Forecast
from taskwise.scenarios.calendar import require_periods
from taskwise.scenarios.grid import usual_end

_MOST_ROWS = 50_000_000


def future_rows(answerer: Answerer, horizon: int) -> pd.DataFrame:
    """Return the task and order columns of the next periods, and any inputs that are fixed for each task."""
    config, names = answerer.trained.config.data, answerer.adapted.tasks
    times = next_times(answerer, horizon)
    keys = pd.DataFrame(index=range(1)) if names == [ONE_TASK] else parts_of(names, config.task_columns)
    fixed = _fixed_columns(answerer).drop(columns=keys.columns, errors="ignore")
    rows = keys.join(fixed).iloc[np.arange(len(names)).repeat(times.shape[1])].reset_index(drop=True)
    rows.insert(keys.shape[1], config.order, answerer.trained.cells(times.ravel()))
    return rows


def next_times(answerer: Answerer, horizon: int, end: float | None = None) -> np.ndarray:
    """Return the (tasks, horizon) times after `end`, by default most tasks' own, or after a later own end."""
    trained, periods, names = answerer.trained, require_periods(horizon), np.array(answerer.adapted.tasks)
    if not (isinstance(scenario := trained.scenario, Forecast) and isinstance(trained.format, TableFormat)):
        raise TaskwiseError(
            "Only a forecast has next periods. Fit with --order and --horizon, or give the rows."
        )
    if not len(answerer.support.rows):
        raise TaskwiseError("This has no series to continue. First: taskwise adapt RUN HISTORY --out MODEL")
    if len(names) * periods > _MOST_ROWS:
        raise TaskwiseError(
            f"{len(names):,} series of {periods:,} periods are more than {_MOST_ROWS:,} rows. Shorten the "
            "horizon, or forecast the series in parts."
        )
    ends = answerer.latest[: len(names)]
    starts, which = np.unique_inverse(ends.clip(min=usual_end(ends) if end is None else end))
    times = times_after(trained, starts, periods)
    _warn_of_thin_histories(
        answerer, is_stale=starts[which] - ends > max(times[0, -1] - starts[0], scenario.horizon)
    )
    return times[which]


def times_after(trained: Trained, starts: np.ndarray, periods: int) -> np.ndarray:
    """Return a forecast's (starts, periods) next times."""
    assert isinstance(trained.scenario, Forecast)
    if (calendar := trained.calendar) is None:
        return (starts[:, None] + trained.scenario.step * np.arange(1, periods + 1)).round(9)
    return np.array([calendar.after(start, periods) for start in starts])


def _warn_of_thin_histories(answerer: Answerer, is_stale: np.ndarray) -> None:
    support, names = answerer.support, np.array(answerer.adapted.tasks)
    found = {
        "ended more than a horizon before the others, and are forecast for the same periods with wider "
        "intervals": is_stale,
        "have one row, and are forecast from it and from the other series": np.bincount(support.tasks) == 1,
    }
    if support.likelihood.classes is None:
        values = support.likelihood.decode(support.codes).abs().numpy()
        found["hold only zeros, and are forecast as zero"] = np.bincount(support.tasks, values) == 0
    for what, which in found.items():
        if which.any():
            warn(f"Of {counted(len(names), 'task')}, these {what}: {listing(names[which])}.")


def _fixed_columns(answerer: Answerer) -> pd.DataFrame:
    """Read back from the support's encoded inputs those that never change within a task, such as a region."""
    form, support = answerer.trained.format, answerer.support
    columns: dict[str, Any] = {}
    assert isinstance(form, TableFormat)
    firsts = support.columns[np.unique(support.tasks, return_index=True)[1]]
    has_history = len(support.rows) > len(firsts)
    for column, span in form.spans():
        is_fixed = has_history and (support.columns[:, span] == firsts[support.tasks, span]).all()
        if not is_fixed or column.name == answerer.trained.config.data.order:
            continue
        if isinstance(column, Category):
            cells = pd.Series(column.categories, name=column.name)
            known = dict(
                zip(map(bytes, column.features(cells, form.dialect).astype(np.float32)), cells, strict=True)
            )
            columns[column.name] = [known.get(bytes(features)) for features in firsts[:, span].copy()]
        elif isinstance(column, Number | Logarithm):
            columns[column.name] = column.axis(firsts[:, span])
    return pd.DataFrame(columns, range(len(firsts)))
