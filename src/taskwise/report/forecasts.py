"""Pictures of forecasts: a model's next periods, and a run's backtest."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from taskwise.data.rows import Rows
from taskwise.diagnosis.curves import Curve
from taskwise.diagnosis.inspection import Inspection
from taskwise.evaluation.backtest import Backtest
from taskwise.evaluation.tally import OURS
from taskwise.inference.explaining.series import explain_series
from taskwise.inference.explaining.what_if import WhatIfModel
from taskwise.inference.model import Model
from taskwise.likelihoods.distribution import NumberDistribution
from taskwise.report import figures
from taskwise.report.page import Panel, Section, rounded
from taskwise.storage import atomic_file

_MOST_PLOTTED = 12


def plot_forecasts(model: Model, future: pd.DataFrame, path: Path) -> None:
    """Draw the largest series with their forecasts for these rows. The suffix names the file type."""
    figure = figures.forecasts(_curves(model, model._read(future, None, ())[1]), 3)
    with atomic_file(path) as partial:
        partial.write_bytes(figures.rendered(figure, path.suffix[1:].lower()))


def series_section(name: str, model: Model, inputs: Any) -> Section:
    """Build the page of a model of series: its forecasts for any `inputs`, and what its policy chose."""
    panels = []
    if inputs is not None and (curves := _curves(model, model._read(inputs, None, ())[1])):
        text = ["The largest series, each with the end of its history and its 90% band."]
        panels.append(Panel("Forecasts", text, figures.forecasts(curves, 3), wide=True))
    if model.tasks_:
        chosen = explain_series(WhatIfModel(model._answerer)).tasks.head(2 * _MOST_PLOTTED)
        panels.append(Panel("What the policy chose", table=rounded(chosen[["task", "words"]]), wide=True))
    return Section(name, str(model).replace("\n", " "), panels)


def _curves(model: Model, rows: Rows) -> list[Curve]:
    support, rows, curves = model._answerer.support, rows[rows.usable], []
    assert support.rows.times is not None
    values = support.likelihood.decode(support.codes).numpy()
    sizes = pd.Series(abs(values)).groupby(support.tasks).mean()
    for task in sizes[sizes.index.isin(rows.tasks)].nlargest(_MOST_PLOTTED).index:
        own, asked = support.members[task], rows[rows.tasks == task]
        answer = model._answerer.answer(asked).distribution
        assert isinstance(answer, NumberDistribution) and asked.times is not None
        fit = np.column_stack([asked.times, answer.mean, *answer.interval()])
        history = np.column_stack([support.rows.times[own], values[own]])
        curves.append(Curve.of_forecast(support.names[task], model._trained, history, fit))
    return curves


def backtest_tiles(backtest: Backtest, outlook: str) -> Iterator[Panel]:
    """Yield the headline figures of a run of series."""
    ours, best = backtest.scores[OURS], backtest.scores[name := backtest.best_baseline]
    text = [f"The absolute errors, as a share of the values (WAPE){outlook}. The bias is {ours.bias:+.1%}."]
    yield Panel("Typical error", text, headline=f"{ours.wape:.1%}")
    change = f"{abs(best.gain) / max(best.mase, 1e-30):.1%} {'better' if best.gain > 0 else 'worse'}"
    text = [f"That method is {name}, whose MASE is {best.mase:.3g} against {ours.mase:.3g}."]
    headline = change if abs(best.gain) > best.gain_ci95 else "No clear gain"
    yield Panel("Against the best simple method", text, headline=headline)


def backtest_panels(inspection: Inspection, backtest: Backtest) -> Iterator[Panel]:
    """Yield the backtest's tables, some usual forecasts, and the worst."""
    text = [
        "MASE is the absolute error over the series' usual change in a season, so all series count alike."
    ]
    yield Panel("The backtest", text, table=backtest.table(), wide=True)
    yield Panel("By how far ahead", table=backtest.horizon_table(), wide=True)
    ranked = sorted(backtest.by_series, key=backtest.by_series.__getitem__)
    usual = dict.fromkeys(ranked[len(ranked) * eighths // 8] for eighths in (1, 3, 5, 7))
    text = ["Held-out series, from well to badly predicted, each with its 90% band from a past origin."]
    yield Panel("Forecasts", text, figures.forecasts([inspection.forecast(name) for name in usual]))
    worst = pd.DataFrame(backtest.worst)
    curves = [inspection.forecast(row.series, row.origin) for row in worst.head(4).itertuples()]
    table = worst.drop(columns="origin").assign(
        time=inspection.record.trained.cells(worst["time"].to_numpy()).astype(str)
    )
    text = ["The largest errors beside their series' usual change. An event or a mistake may be behind them."]
    yield Panel("The worst misses", text, figures.forecasts(curves), rounded(table))
