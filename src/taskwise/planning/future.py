"""The rows to forecast: every series' next periods, with whatever is known of them."""

import numpy as np
import pandas as pd

from taskwise.data.tables.collect import task_ids
from taskwise.data.tables.headers import Headers
from taskwise.data.task_keys import TaskKeys
from taskwise.errors import TaskwiseError, listing, quietly, warn
from taskwise.inference.answering import Answerer
from taskwise.inference.future import next_times, times_after
from taskwise.planning.history import Histories
from taskwise.scenarios.grid import usual_end


def new_series(histories: Histories, future: pd.DataFrame | None, task: list[str]) -> pd.DataFrame:
    """Return the keys and attributes of the series that only the future names, indexed by their names."""
    ids = None if future is None else task_ids(future, task)
    if future is None or ids is None:
        return histories.attributes[:0]
    names, headers = TaskKeys.of(ids), Headers(future)
    with_values = [name for name, size in zip(histories.names, histories.sizes, strict=True) if size]
    is_new = (TaskKeys(with_values).positions(ids) < 0) & names.notna().to_numpy()
    given = {
        found: name for name in histories.attributes.columns if (found := headers.find(str(name))) is not None
    }
    return future.loc[is_new, list(given)].rename(columns=given).groupby(names[is_new].to_numpy()).first()


def rows_ahead(
    answerer: Answerer, histories: Histories, new: pd.DataFrame, horizon: int, end: float | None = None
) -> pd.DataFrame:
    """Return each series' keys and attributes in each next period, indexed by its name and the time.

    `end` is when most series end, if these are only some of them.
    """
    names = answerer.adapted.tasks
    end = usual_end(answerer.latest[: len(names)]) if end is None else end
    usual = times_after(answerer.trained, np.array([end]), horizon)
    times = next_times(answerer, horizon, end) if names else usual[:0]
    series = histories.attributes.iloc[TaskKeys(histories.names).positions(names)].set_axis(names)
    if len(new):
        series = pd.concat([series, new])
        times = np.vstack([times, usual.repeat(len(new), 0)])
    rows = series.iloc[np.arange(len(series)).repeat(horizon)]
    rows.insert(len(histories.keys), histories.order, answerer.trained.cells(times.ravel()).array)
    return rows.set_axis(pd.MultiIndex.from_arrays([rows.index, times.ravel()]))


def with_known(answerer: Answerer, rows: pd.DataFrame, future: pd.DataFrame, known: list) -> pd.DataFrame:
    """Add the `known` columns from the future. If that names no series, a period's values hold for all."""
    trained, headers = answerer.trained, Headers(future)
    config, columns = trained.config.data, {headers.require(str(name)): name for name in known}
    headers.require(str(config.order))
    if future.empty:  # as a partition's share of the future may be
        _warn_of_lacking(rows)
        return rows.reindex(columns=[*rows.columns, *known])
    absent = {str(name): np.nan for name in rows.columns if headers.find(str(name)) is None}
    with quietly():
        queries = trained.format.queries(future.assign(**absent), config)
    if queries.problems:
        raise TaskwiseError(f"In the future, {next(iter(queries.problems.values()))}.")
    given, wanted = [np.round(np.asarray(queries.times), 6)], [rows.index.get_level_values(1).round(6)]
    if (ids := task_ids(future, config.task_columns)) is not None:
        series = TaskKeys(list(rows.index.get_level_values(0).unique()))
        given.append(series.positions(ids))
        wanted.append(series.positions(rows.index.get_level_values(0)))
    values = future[list(columns)].rename(columns=columns).set_axis(pd.MultiIndex.from_arrays(given))
    index = pd.MultiIndex.from_arrays(wanted)
    values = values[values.index.isin(index)]
    if (is_twice := values.index.duplicated(keep=False) & ~values.reset_index().duplicated(keep=False)).any():
        raise TaskwiseError(
            f"{is_twice.sum():,} rows of the future share their series and period with a different row. Keep "
            f"one for each, or name their series in {listing(config.task_columns)}."
        )
    if values.empty:
        first = rows[Headers(rows).require(str(config.order))].iloc[0]
        raise TaskwiseError(
            f"The future has no row for the periods to forecast, which begin with {first}. "
            "Give it those periods, or leave it out."
        )
    if (is_missing := ~index.isin(values.index)).any():
        _warn_of_lacking(rows[is_missing])
    values = values[~values.index.duplicated()].reindex(index).set_axis(rows.index)
    joined = pd.concat([rows, values], axis=1)
    joined.attrs = future.attrs
    return joined


def _warn_of_lacking(rows: pd.DataFrame) -> None:
    if len(rows):
        lacking = listing(rows.index.get_level_values(0).unique())
        warn(f"The future lacks {len(rows):,} rows, whose columns count as unknown, of: {lacking}.")
