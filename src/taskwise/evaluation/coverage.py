"""Conditional coverage: how often intervals and sets hold the truth within each group of queries."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from taskwise.evaluation.intervals import estimate
from taskwise.likelihoods.distribution import LEVEL

_TOLERATED = 0.03  # a smaller shortfall in coverage is not reported, even if it is significant
_BINS = 3  # a numeric grouping is cut at its quantiles into at most this many groups


@dataclass(frozen=True)
class Coverage:
    """The coverage and the size of the intervals or sets of one group of queries.

    Attributes:
        by: What the queries are grouped by, such as `task size`.
        group: The group's name: a class, or a range of values.
        coverage: The share of true values that lay inside. `ci95` is its 95% half-width over new tasks.
        size: The mean width of its intervals, or the mean number of classes in its sets.
        rmse: The root mean squared error of its predictions; None for classes.
    """

    by: str
    group: str
    coverage: float
    ci95: float
    size: float
    rmse: float | None

    @property
    def falls_short(self) -> bool:
        """Whether the coverage is clearly under the nominal level, by more than chance explains."""
        return self.coverage < LEVEL - max(_TOLERATED, self.ci95)


def coverage_by_group(queries: pd.DataFrame) -> list[Coverage]:
    """Return the coverage of every group, under each grouping for which `queries` has a column.

    Args:
        queries: A row for each query, with `covered`, `size`, `task` and perhaps `squared error`. Every
            other column is something to group by.
    """
    groupings = queries.columns.difference(["covered", "size", "task", "squared error"], sort=False)
    return [
        _coverage(by, name, group)
        for by in groupings
        if queries[by].nunique() > 1
        for name, group in _groups(queries, by)
    ]


def _groups(queries: pd.DataFrame, by: str) -> list[tuple[str, pd.DataFrame]]:
    """Split the queries by class, or into bins of a numeric column, and name each group."""
    values = queries[by]
    if by == "class":
        return [(str(label), group) for label, group in queries.groupby(values)]
    edges = np.quantile(values, np.arange(1, _BINS) / _BINS)
    bins = queries.groupby(np.searchsorted(edges, values, "right" if edges[0] == values.max() else "left"))
    ranges = [
        (dict.fromkeys(f"{end:.4g}" for end in group[by].agg(["min", "max"])), group) for _, group in bins
    ]
    return [(" to ".join(ends), group) for ends, group in ranges]


def _coverage(by: str, name: str, group: pd.DataFrame) -> Coverage:
    share = estimate(group["covered"].to_numpy(float), group[["task"]].to_numpy())
    rmse = float(group["squared error"].mean() ** 0.5) if "squared error" in group else None
    ci95 = share.ci95 if group["task"].nunique() > 1 else np.inf  # one task says nothing of others
    return Coverage(by, name, share.mean, min(ci95, 1.0), float(group["size"].mean()), rmse)


def coverage_lines(groups: list[Coverage]) -> list[str]:
    """Return a line of text for each grouping, followed by the sentence of `shortfalls`."""
    lines = []
    for by in dict.fromkeys(group.by for group in groups):
        cells = [f"{g.group}: {g.coverage:.0%} ± {100 * g.ci95:.0f}" for g in groups if g.by == by]
        lines.append(f"  coverage by {by:<17}{'; '.join(cells[:8])}{' ...' * (len(cells) > 8)}")
    if ahead := [f"{g.group}: {g.rmse:.4g}" for g in groups if g.by == "horizon" and g.rmse is not None]:
        lines.append(f"  rmse by horizon              {'; '.join(ahead)}")
    return [*lines, shortfalls(groups)] if groups else []


def shortfalls(groups: list[Coverage]) -> str:
    """Return a sentence that names the groups whose coverage falls short, or says that none does."""
    short = [f"{g.by} {g.group} ({g.coverage:.0%})" for g in groups if g.falls_short]
    if short:
        return f"Coverage falls short of {LEVEL:.0%} at {', '.join(short)}."
    return f"Coverage is not clearly short of {LEVEL:.0%} in any of these groups."
