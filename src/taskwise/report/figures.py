"""The few kinds of figure that runs and studies share. None touches pyplot's global state."""

import io
import math
import textwrap
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter

from taskwise.diagnosis.curves import Curve

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
"""Okabe and Ito's, which colour-blind readers can tell apart."""


def canvas(
    count: int = 1, columns: int = 3, size: tuple[float, float] = (4.2, 2.9)
) -> tuple[Figure, list[Axes]]:
    """A figure with `count` axes, each of this size in inches."""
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
    """The figure as a file of this kind, such as `png`."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of glyphs that the font lacks
        figure.savefig(buffer := io.BytesIO(), format=kind, dpi=160, bbox_inches="tight")
    return buffer.getvalue()


def plain(text: object, width: int = 34) -> str:
    """Users' text, short, and with no dollar sign left to start a formula."""
    text = str(text)
    return (text if len(text) <= width else "…" + text[1 - width :]).replace("$", r"\$")


def lines(
    table: pd.DataFrame, x: str, y: str, series: str | None = None, panel: str | None = None, log: str = ""
) -> Figure:
    """y against x, with a band of ± `ci95` if the table has that column. `log` names the logarithmic axes."""
    panels = list(table.groupby(panel, sort=False)) if panel else [("", table)]
    names = list(table[series].unique()) if series else [""]
    figure, axes = canvas(len(panels), 2 if len(panels) == 4 else 3)
    for plot, (title, rows) in zip(axes, panels, strict=True):
        for name, line in rows.groupby(series, sort=False) if series else [("", rows)]:
            line, colour = line.sort_values(x), COLOURS[names.index(name) % len(COLOURS)]
            plot.plot(
                line[x], line[y], "o-", color=colour, label=plain(name), markersize=3.5 * (len(line) < 25)
            )
            if "ci95" in line:
                low = (line[y] - line["ci95"]).clip(lower=line[y] / 10 if "y" in log else None)
                plot.fill_between(line[x], low, line[y] + line["ci95"], color=colour, alpha=0.15, linewidth=0)
        plot.set(xlabel=x.replace("_", " "), ylabel=y.replace("_", " "))
        plot.set_title(plain(title, 48), fontsize=10)
        if "x" in log:
            plot.set_xscale("log")
            plot.xaxis.set_major_formatter(ScalarFormatter())
            plot.xaxis.set_minor_formatter(NullFormatter())
        if ("x" in log or rows[x].dtype.kind == "i") and rows[x].nunique() <= 8 and x != "step":
            plot.set_xticks(sorted(rows[x].unique()))
        if "y" in log and (rows[y] > 0).any():
            plot.set_yscale("log")
    if series:
        entries = {
            label: line
            for plot in axes
            for line, label in zip(*plot.get_legend_handles_labels(), strict=True)
        }
        columns = 2 if len(panels) == 1 else 6
        figure.legend(
            entries.values(),
            list(entries),
            loc="outside lower center",
            ncols=columns,
            frameon=False,
            fontsize=9,
        )
    return figure


def dots(names: Sequence[str], means: Sequence[float], halves: Sequence[float], label: str) -> Figure:
    """A mean with its interval for each name, top to bottom."""
    figure, (axes,) = canvas(size=(4.6, 0.9 + 0.3 * len(names)))
    axes.errorbar(means, range(len(names)), xerr=np.nan_to_num(halves), fmt="o", color=COLOURS[0], capsize=3)
    axes.set_yticks(range(len(names)), [plain(name) for name in names], fontsize=9)
    axes.set(xlabel=textwrap.fill(label, 30), ylim=(len(names) - 0.5, -0.5))
    return figure


def against_diagonal(promised: Sequence[float], measured: Sequence[float], labels: tuple[str, str]) -> Figure:
    """What was measured against what was promised."""
    figure, (axes,) = canvas()
    low = min(*promised, *measured)
    axes.plot([low, 1], [low, 1], ":", color=COLOURS[-1])
    axes.plot(promised, measured, "o-", color=COLOURS[0])
    axes.set(xlabel=labels[0], ylabel=labels[1])
    return figure


def fitted_curves(curves: Sequence[Curve], columns: int = 2) -> Figure:
    """A small plot for each task: its support, its predictions with their intervals, and any truths."""
    figure, axes = canvas(len(curves), columns, (2.6, 2.1))
    for plot, curve in zip(axes, curves, strict=True):
        x, prediction, lower, upper = curve.fit.T
        if len(curve.others):
            plot.plot(*curve.others.T, ".", color=COLOURS[-1], markersize=3, label="truth")
        if curve.is_function:
            plot.fill_between(x, lower, upper, color=COLOURS[0], alpha=0.15, linewidth=0)
        else:
            plot.vlines(x, lower, upper, color=COLOURS[0], alpha=0.2)
        plot.plot(
            x,
            prediction,
            "-" if curve.is_function else "_",
            color=COLOURS[0],
            markersize=4,
            label="prediction",
        )
        plot.plot(
            *curve.support.T,
            "o",
            color=COLOURS[1],
            markersize=4 if len(curve.support) < 30 else 2,
            label="support",
        )
        plot.set_title(plain(curve.name, 24), fontsize=10)
        plot.set_xlabel(plain(curve.axis, 28), fontsize=9)
        plot.tick_params(labelsize=8)
        if curve.dated:
            plot.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=5))
            plot.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure
