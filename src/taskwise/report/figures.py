"""The matplotlib figures of reports and studies. None of them touches pyplot's global state."""

import io
import math
import textwrap
import warnings
from collections.abc import Sequence
from typing import Final

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter

from taskwise.diagnosis.curves import Curve

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
"""Okabe and Ito's palette, whose colours colour-blind readers can tell apart."""

_BELOW: Final = "outside lower center"


def _new_figure(
    count: int = 1, columns: int = 3, size: tuple[float, float] = (4.2, 2.9)
) -> tuple[Figure, list[Axes]]:
    """Create a figure with a grid of `count` axes, each of this size in inches."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    for plot in axes:
        plot.spines[["top", "right"]].set_visible(False)
        plot.grid(alpha=0.25)
        plot.set_axisbelow(True)
    return figure, axes


def rendered(figure: Figure, kind: str) -> bytes:
    """Return the figure's bytes in this file format, such as `png`."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about glyphs that the font lacks
        figure.savefig(buffer := io.BytesIO(), format=kind, dpi=160, bbox_inches="tight")
    return buffer.getvalue()


def _label(text: object, width: int = 34) -> str:
    """Cut a user's text to its last `width` characters, and escape the dollar signs that start formulas."""
    text = str(text)
    return (text if len(text) <= width else "…" + text[1 - width :]).replace("$", r"\$")


def lines(
    table: pd.DataFrame, x: str, y: str, series: str | None = None, panel: str | None = None, log: str = ""
) -> Figure:
    """Plot column `y` against column `x`, with a band of ± `ci95` if the table has that column.

    Each value of the column `series` gets a line, and each value of `panel` a subplot. `log` names the
    logarithmic axes, as in "xy".
    """
    panels = list(table.groupby(panel, sort=False)) if panel else [("", table)]
    names = list(table[series].unique()) if series else [""]
    figure, axes = _new_figure(len(panels), 2 if len(panels) == 4 else 3)
    for plot, (title, rows) in zip(axes, panels, strict=True):
        for name, line in rows.groupby(series, sort=False) if series else [("", rows)]:
            line, colour = line.sort_values(x), _COLOURS[names.index(name) % len(_COLOURS)]
            marker_size = 3.5 if len(line) < 25 else 0
            plot.plot(line[x], line[y], "o-", color=colour, label=_label(name), markersize=marker_size)
            if "ci95" in line:
                low = (line[y] - line["ci95"]).clip(lower=line[y] / 10 if "y" in log else None)
                plot.fill_between(line[x], low, line[y] + line["ci95"], color=colour, alpha=0.15, linewidth=0)
        plot.set(xlabel=x.replace("_", " "), ylabel=y.replace("_", " "))
        plot.set_title(_label(title, 48), fontsize=10)
        if "x" in log:
            plot.set_xscale("log")
            plot.xaxis.set_major_formatter(ScalarFormatter())
            plot.xaxis.set_minor_formatter(NullFormatter())
        if ("x" in log or rows[x].dtype.kind == "i") and rows[x].nunique() <= 8 and x != "step":
            plot.set_xticks(sorted(rows[x].unique()))
        if "y" in log and (rows[y] > 0).any():
            plot.set_yscale("log")
    if series:
        handles = {line.get_label(): line for plot in axes for line in plot.get_legend_handles_labels()[0]}
        columns = 2 if len(panels) == 1 else 6
        figure.legend(handles=list(handles.values()), loc=_BELOW, ncols=columns, frameon=False, fontsize=9)
    return figure


def dots(names: Sequence[str], means: Sequence[float], ci95: Sequence[float], label: str) -> Figure:
    """Plot each name's mean as a dot with its interval, from top to bottom."""
    figure, (axes,) = _new_figure(size=(4.6, 0.9 + 0.3 * len(names)))
    axes.errorbar(means, range(len(names)), xerr=np.nan_to_num(ci95), fmt="o", color=_COLOURS[0], capsize=3)
    axes.set_yticks(range(len(names)), [_label(name) for name in names], fontsize=9)
    axes.set(xlabel=textwrap.fill(label, 30), ylim=(len(names) - 0.5, -0.5))
    return figure


def against_diagonal(promised: Sequence[float], measured: Sequence[float], labels: tuple[str, str]) -> Figure:
    """Plot a calibration curve, with the diagonal on which the measured values equal the promised ones."""
    figure, (axes,) = _new_figure()
    low = min(*promised, *measured)
    axes.plot([low, 1], [low, 1], ":", color=_COLOURS[-1])
    axes.plot(promised, measured, "o-", color=_COLOURS[0])
    axes.set(xlabel=labels[0], ylabel=labels[1])
    return figure


def fitted_curves(curves: Sequence[Curve], columns: int = 2) -> Figure:
    """Draw a small plot for each task: its support, its predictions with intervals, and any known targets."""
    figure, axes = _new_figure(len(curves), columns, (2.6, 2.1))
    for plot, curve in zip(axes, curves, strict=True):
        x, prediction, lower, upper = curve.fit.T
        if len(curve.others):
            plot.plot(*curve.others.T, ".", color=_COLOURS[-1], markersize=3, label="truth")
        if curve.is_function:
            plot.fill_between(x, lower, upper, color=_COLOURS[0], alpha=0.15, linewidth=0)
        else:
            plot.vlines(x, lower, upper, color=_COLOURS[0], alpha=0.2)
        style, marker_size = "-" if curve.is_function else "_", 4 if len(curve.support) < 30 else 2
        plot.plot(x, prediction, style, color=_COLOURS[0], markersize=4, label="prediction")
        plot.plot(*curve.support.T, "o", color=_COLOURS[1], markersize=marker_size, label="support")
    return _labelled(figure, axes, curves)


def forecasts(curves: Sequence[Curve], columns: int = 2) -> Figure:
    """Draw a plot for each series: its history, its forecast with a band, and any known truths."""
    figure, axes = _new_figure(len(curves), columns, (3.4, 2.1) if len(curves) > 1 else (7.0, 3.2))
    for plot, curve in zip(axes, curves, strict=True):
        x, prediction, lower, upper = curve.fit.T
        plot.plot(*curve.support.T, ".-", color=_COLOURS[-2], linewidth=0.9, markersize=2, label="history")
        plot.plot(x, prediction, ".-", color=_COLOURS[0], linewidth=1.2, markersize=2, label="forecast")
        plot.fill_between(x, lower, upper, color=_COLOURS[0], alpha=0.2, linewidth=0.5, label="90% interval")
        if len(curve.others):
            plot.plot(*curve.others.T, ".", color=_COLOURS[1], markersize=3, label="truth")
    return _labelled(figure, axes, curves)


def _labelled(figure: Figure, axes: list[Axes], curves: Sequence[Curve]) -> Figure:
    for plot, curve in zip(axes, curves, strict=True):
        plot.set_title(_label(curve.name, 24), fontsize=10)
        plot.set_xlabel(_label(curve.axis, 28), fontsize=9)
        plot.tick_params(labelsize=8)
        if curve.dated:
            plot.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=5))
            plot.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    figure.legend(*axes[0].get_legend_handles_labels(), loc=_BELOW, ncols=4, frameon=False)
    return figure
