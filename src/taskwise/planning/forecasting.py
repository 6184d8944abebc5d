"""`forecast`, which fits, adapts and predicts."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from narwhals.dependencies import is_dask_dataframe as is_dask

from taskwise.api.fitting import fit
from taskwise.api.run import Run
from taskwise.config import DataConfig, merge
from taskwise.config.options import Overrides, data_config, from_flags, listed, overrides
from taskwise.data.collection import Collection
from taskwise.data.formats import name_of
from taskwise.data.reading import read
from taskwise.errors import TaskwiseError, quietly
from taskwise.inference.distribution import probabilities
from taskwise.planning.future import new_series
from taskwise.planning.history import Histories, table_of
from taskwise.planning.plan import Plan
from taskwise.scenarios.calendar import require_periods
from taskwise.scenarios.grid import has_one_value_a_time, restated
from taskwise.storage import require_free, require_new

_PLOTS = (".png", ".svg", ".pdf")
_ONLY_SERIES = "the series"


def forecast(
    history: Any,
    *,
    target: str,
    order: str,
    horizon: int,
    task: str | Iterable[str] | None = None,
    future: Any = None,
    pretrained: str | None = None,
    level: float | Sequence[float] = 0.9,
    quantile: float | Sequence[float] = (),
    total_by: str | Sequence[str] = (),
    drop: str | Iterable[str] = (),
    plot: str | Path | None = None,
    save: str | Path | None = None,
    seed: int | None = None,
    device: str = "auto",
    set: Overrides = (),
) -> pd.DataFrame:
    """Forecast the next periods of every series in a table.

    >>> months = pd.date_range("2022-01-01", periods=36, freq="MS")
    >>> sales = pd.DataFrame({"month": months, "sales": 100 + 20 * (months.month == 12)})
    >>> list(forecast(sales, target="sales", order="month", horizon=12))
    ['month', 'prediction', 'lower', 'upper', 'median']

    Args:
        history: A table or a DataFrame, with a row for each series and period. A period may be missing.
            With a Dask frame of several series, the fit uses a sample and the result is a lazy Dask frame.
        target: The column to forecast.
        order: The column of dates, or of period numbers.
        horizon: How many periods to forecast.
        task: The column that names each row's series, or several that do so together. Without it the table
            is one series.
        future: A table of the coming values of other columns, such as prices, by series and period. The
            history's other changing columns are not used. It may name new series.
        pretrained: A forecaster to download and add to the blend, such as `hf:amazon/chronos-2`.
        level: The coverage of `lower` and `upper`. Further levels add columns such as `lower_95`.
        quantile: Add a column such as `quantile_95` for each of these probabilities.
        total_by: Forecast the sum of each group of rows that agree in these columns, in place of the rows.
        drop: Columns to ignore.
        plot: A new PNG, SVG or PDF file, in which to draw the largest series with their forecasts.
        save: A new folder, in which to store the model for `update`, `predict` and `explain`.
        seed: The same seed gives the same forecast.
        device: `auto`, `cpu`, `cuda` or `mps`.
        set: Any settings, as for `fit`.

    Returns:
        The task and order columns, `prediction` (the mean), `lower`, `upper` and `median`.
    """
    horizon, quantiles = (
        require_periods(horizon),
        probabilities(quantile, "quantile") if np.size(quantile) else [],
    )
    probabilities(level, "level")
    _require_outputs(plot, save)
    settings = merge(from_flags(task=task, target=_one(target), order=order, drop=drop), overrides(set))
    config = data_config(settings)
    if is_dask(history) and (plot is not None or save is not None or listed(total_by)):
        raise TaskwiseError(
            "--plot, --save and --total-by need all series in one process. Leave them out, or forecast the "
            "series that you need them for without Dask."
        )

    def fitted(source: "Histories | Partitions", future: pd.DataFrame | None, has_new: bool) -> _Fitted:
        survey = source.survey
        known = survey.known_ahead(future, config.drop)
        survey.require_groups(listed(total_by), known)
        # Equal series, such as those of zeros, are real here, and a split in time lets none leak.
        usual = {"data.keep_copies": True, "data.forecast": True, "data.problem": "regression"}
        chosen = usual | settings | {"data.drop": [*config.drop, *survey.unused(known, has_new)]}
        sample = source.taken(survey.for_fitting(seed or 0))
        series = _series(sample, data_config(chosen))
        run = fit(series, horizon=horizon, pretrained=pretrained, seed=seed, device=device, set=chosen)
        shown = [survey.order, *(key for key in survey.keys if key != _ONLY_SERIES)]
        return _Fitted(run, Plan(horizon, level, quantiles, listed(total_by), known, shown), sample)

    if is_dask(history) and config.task_columns:
        from taskwise.planning.partitions import Partitions  # Dask is an extra

        partitions = Partitions(history, future, config)
        run, plan, sample = fitted(partitions, partitions.future, partitions.has_new_series())
        return partitions.forecast(run.adapt(), plan, sample)

    frame, future = table_of(history, config), None if future is None else table_of(future, config)
    if not config.task_columns:
        frame, settings["data.task"] = frame.assign(**{_ONLY_SERIES: config.target}), _ONLY_SERIES
    histories = Histories.of(frame, config := data_config(settings))
    run, plan, _ = fitted(histories, future, len(new_series(histories, future, config.task_columns)) > 0)
    model = run.adapt(frame)
    rows = plan.rows(model, histories, future)
    table = plan.table(model, rows)
    if plot is not None:
        from taskwise.report.forecasts import plot_forecasts  # matplotlib is slow to import

        plot_forecasts(model, rows, Path(plot))
    if save is not None:
        model.save(save)
    return table


class _Fitted(NamedTuple):
    run: Run
    plan: Plan
    sample: pd.DataFrame


def _series(frame: pd.DataFrame, config: DataConfig) -> Collection:
    """Read the table, unless its rows are events such as receipts, whose mean nobody wants forecast."""
    with quietly():  # adapting reads it all again, and warns then
        data = read(frame, config)
    if not has_one_value_a_time(data):
        raise TaskwiseError(
            f"Many periods of a series have several rows, as {name_of(data, int(restated(data)[0]))} does. "
            "Sum them into one row for each period, or add the --task column that tells them apart."
        )
    return data


def _one(target: Any) -> str:
    if len(targets := listed(target)) != 1:
        raise TaskwiseError(
            "forecast takes one target. Forecast each in turn, or fit them together with fit."
        )
    return targets[0]


def _require_outputs(plot: str | Path | None, save: str | Path | None) -> None:
    if plot is not None and Path(plot).suffix.lower() not in _PLOTS:
        raise TaskwiseError(
            f"--plot writes a file that ends in .png, .svg or .pdf, and not {Path(plot).name}."
        )
    if plot is not None:
        require_new(Path(plot), "--plot")
    if save is not None:
        require_free(Path(save), "Choose another --save, or move it away")
