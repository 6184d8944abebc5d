"""Histories in a Dask frame: surveying them, drawing series to fit on, and forecasting in each partition."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd

from taskwise.config import DataConfig
from taskwise.data.tables.cells import as_text, is_typed
from taskwise.data.tables.collect import task_ids
from taskwise.data.tables.headers import Headers, named_columns
from taskwise.distributed.frames import HASH, INDEX, PLACE, as_dask, by_task, in_batches, task_hashes
from taskwise.distributed.predicting import (
    batch_count,
    partition_count,
    reporting,
    require_independent_tasks,
    shipped,
)
from taskwise.errors import TaskwiseError, quietly
from taskwise.inference.model import Model
from taskwise.planning.history import Histories
from taskwise.planning.plan import Plan
from taskwise.planning.survey import Survey
from taskwise.scenarios.grid import usual_end


class Partitions:
    """A history and perhaps a future, of which only a line for each series ever comes to this process.

    Attributes:
        future: The future if it names no series, and so is small, or else its header. None if there is none.
    """

    def __init__(self, history: Any, future: Any, config: DataConfig) -> None:
        self._history, self._config = as_dask(history, named_columns(config)), config
        self._blank = Histories.of(self._history._meta, config)  # which refuses columns that are not there
        coming = None if future is None else as_dask(future, named_columns(config))
        is_named = coming is not None and task_ids(coming._meta, config.task_columns) is not None
        self._coming = coming if is_named else None
        self.future = None if coming is None else coming._meta if is_named else coming.compute()
        self._frames = [self._history] if self._coming is None else [self._history, self._coming]

    @cached_property
    def survey(self) -> Survey:
        """What `Histories.survey` would give for the whole table."""
        blank, is_fixed = self._blank, self._series.iloc[:, 2:].all().to_numpy()
        attributes = [
            *blank.keys,
            *(name for name in blank.frame.columns[is_fixed] if name not in blank.keys),
        ]
        sizes = self._series["size"].to_numpy()
        return Survey(blank.frame, blank.keys, blank.order, blank.target, attributes, sizes)

    def has_new_series(self) -> bool:
        """Whether the future names a series that has no value in the history."""
        if self._coming is None:
            return False
        named = self._coming.dropna(
            subset=[Headers(self.future).require(c) for c in self._config.task_columns]
        )
        hashes = named.map_partitions(_hashes, self._config, meta=(HASH, int)).unique().compute()
        return not hashes.isin(self._series.index[self._series["size"] > 0]).all()

    def taken(self, series: np.ndarray) -> pd.DataFrame:
        """Fetch the rows of the series at these positions in the survey."""
        hashes, meta = self._series.index[series].to_numpy(), self._history._meta
        return self._history.map_partitions(_of_series, hashes, self._config, meta=meta).compute()

    def forecast(self, prior: Model, plan: Plan, sample: pd.DataFrame) -> dd.DataFrame:
        """Give the lazy forecasts of all series. The `sample` shows which columns they have."""
        require_independent_tasks(prior._trained)
        survey, meta = self.survey, pd.DataFrame({HASH: 0, "end": 0.0}, [0])[:0]
        ends = self._history.map_partitions(_ends, shipped(prior), survey.target, meta=meta)
        end = usual_end(ends.groupby(HASH)["end"].max().compute().to_numpy())
        columns = [*survey.attributes, survey.order, survey.target]
        job = _Job(prior, plan, columns, self.future, end, _template(prior, plan, self._blank, sample, end))
        frames = map(self._shuffled, self._frames)
        return dd.map_partitions(
            _forecast, shipped(job), *frames, meta=job.template, align_dataframes=False, clear_divisions=True
        )

    def _shuffled(self, frame: dd.DataFrame) -> dd.DataFrame:
        return by_task(frame, self._config.task_columns, partition_count(*self._frames), "rows")

    @cached_property
    def _series(self) -> pd.DataFrame:
        """A row for each series under its hash, in the order of their first rows."""
        shuffled = self._shuffled(self._history)
        meta = _surveyed(shuffled._meta, self._config)
        series = shuffled.map_partitions(_surveyed, self._config, meta=meta).compute()
        if series.empty:
            raise TaskwiseError("The history has no row that names a series. Check the files, and --task.")
        return series.sort_values(PLACE)


@dataclass(frozen=True)
class _Job:
    """What every partition is to do.

    Attributes:
        columns: The history's keys, attributes, order and target.
        future: As `Partitions.future`.
        end: The time at which most series of the whole history end.
        template: An empty table of forecasts.
    """

    prior: Model
    plan: Plan
    columns: list
    future: pd.DataFrame | None
    end: float
    template: pd.DataFrame

    def forecast(self, history: pd.DataFrame, future: pd.DataFrame | None) -> pd.DataFrame:
        """Forecast some whole series, in the columns and types of the `template`."""
        histories = Histories.of(history[self.columns], self.prior._trained.config.data)
        model = self.prior.update(history) if histories.sizes.any() else self.prior
        rows = self.plan.rows(model, histories, future, self.end)
        if rows.empty:
            return self.template
        table = self.plan.table(model, rows).reindex(columns=self.template.columns)
        return table.astype(self.template.dtypes.iloc[len(histories.keys) :])


def _forecast(job: _Job, history: pd.DataFrame, future: pd.DataFrame | None = None) -> pd.DataFrame:
    count = batch_count(len(history))
    futures = (
        [job.future] * count if future is None else (f.drop(columns=PLACE) for f in in_batches(future, count))
    )
    with reporting():
        batches = zip(in_batches(history, count), futures, strict=True)
        tables = [job.forecast(past.drop(columns=PLACE), coming) for past, coming in batches]
    return pd.concat([table for table in tables if len(table)] or [job.template], ignore_index=True)


def _template(prior: Model, plan: Plan, blank: Histories, sample: pd.DataFrame, end: float) -> pd.DataFrame:
    """Answer one row of the sample, to learn the forecasts' columns."""
    row = sample[:1].drop(columns=blank.target).reset_index(drop=True)
    row = row[[*blank.keys, blank.order, *row.columns.drop([*blank.keys, blank.order])]]
    row[blank.order] = prior._trained.cells(np.array([end]))
    with quietly():
        table = plan.table(prior, row)[:0].drop(columns="problem", errors="ignore")
    keys = blank.frame[blank.keys].set_axis(table.columns[: len(blank.keys)], axis=1).reset_index(drop=True)
    return pd.concat([keys, table.iloc[:, len(blank.keys) :]], axis=1).assign(
        problem=pd.Series(dtype="string")
    )


def _surveyed(partition: pd.DataFrame, config: DataConfig) -> pd.DataFrame:
    """Give each series' first place and size, and whether each column is an attribute in this partition."""
    partition = partition.sort_values(PLACE)
    histories = Histories.of(partition.drop(columns=[PLACE, INDEX]).reset_index(drop=True), config)
    positions, firsts = np.unique(histories.series, return_index=True)
    series = partition[[PLACE]].iloc[firsts[positions >= 0]].assign(size=histories.sizes)
    is_fixed = histories.frame.columns.isin(histories.attributes.columns)
    return series.assign(**{f"fixed{number}": fixed for number, fixed in enumerate(is_fixed)})


def _hashes(part: pd.DataFrame, config: DataConfig) -> pd.Series:
    return pd.Series(task_hashes(part, config.task_columns), name=HASH)


def _of_series(part: pd.DataFrame, hashes: np.ndarray, config: DataConfig) -> pd.DataFrame:
    return part[np.isin(task_hashes(part, config.task_columns), hashes)]


def _ends(part: pd.DataFrame, prior: Model, target: object) -> pd.DataFrame:
    """Give the last time at which each series has a value among these rows."""
    trained, cells = prior._trained, part[target]
    part = part[(cells if is_typed(cells) else as_text(cells)).notna()]
    with reporting(), quietly():  # adapting reads them again, and warns then
        times = trained.format.queries(part, trained.config.data).times if len(part) else np.zeros(0)
    ends = pd.DataFrame({HASH: task_hashes(part, trained.config.data.task_columns), "end": times})
    return ends.dropna().groupby(HASH, as_index=False).max()
