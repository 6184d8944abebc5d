"""What a run remembers of its training table, for comparing later rows with: summaries, and no rows.

A column is watched through its *aspects*. Each is a number for every row, whose mean moves when the column
changes in one way, such as "level", "spread", "empty" or the share of one category.
"""

from typing import Literal, Self

import numpy as np
import pandas as pd
import torch
from pydantic import BaseModel

from taskwise.data.pool import Pool
from taskwise.data.rows import Rows
from taskwise.data.variables import Variable
from taskwise.uncertainty.variation import Variation

MOST_COLUMNS = 500
"""The most columns that are profiled one by one."""

_MOST_TASKS, _MOST_ROWS = 500, 30_000  # the size of the sample that is profiled
_KNOTS = np.concatenate([[0, 0.01], np.linspace(0.05, 0.95, 13), [0.99, 1]])
_FURTHEST = 4.0  # no score is larger, so that a few rows cannot move a mean far
_MARGIN = 0.05  # a value is outside the range if it lies beyond it by this share of its width
_DIRECTIONS = 3  # of a text column's principal components

Identity = Literal["time", "time and inputs", "nothing"]
"""What tells a task's rows apart. With "nothing", rows that agree in all of that may be real replicates."""


class Gauge(BaseModel, frozen=True):
    """Measures the aspects of one column.

    Attributes:
        knots: Some quantiles of a number's standardised values. A category or a text has none.
        scores: The standardised normal score of each knot, which makes any distribution about normal.
        has_average: Whether cells lie exactly at the column's mean, as an empty one is encoded to do.
    """

    knots: list[float] = []
    scores: list[float] = []
    has_average: bool = False

    @classmethod
    def of(cls, variable: Variable, rows: np.ndarray) -> Self:
        """Fit the gauge to encoded training rows."""
        if variable.unit is None:
            return cls()
        plain = cls(has_average=bool((rows[:, variable.span] == variable.usual).all(1).any()))
        values = np.sort(plain.values(variable, rows))
        values = values[~np.isnan(values)]
        if len(values) < 2 or values[0] == values[-1]:
            return plain
        knots = np.unique(np.quantile(values, _KNOTS, method="nearest"))
        ranks = (np.searchsorted(values, knots) + np.searchsorted(values, knots, "right")) / 2 / len(values)
        scores = torch.special.ndtri(torch.from_numpy(ranks)).numpy()
        scored = np.interp(values, knots, scores)
        scores = (scores - scored.mean()) / scored.std()
        far = 2 * _FURTHEST  # beyond the range, a standard deviation adds 1 to the score
        knots = np.concatenate([[knots[0] - far * values.std()], knots, [knots[-1] + far * values.std()]])
        scores = np.concatenate([[scores[0] - far], scores, [scores[-1] + far]])
        return cls(knots=knots.tolist(), scores=scores.round(4).tolist(), has_average=plain.has_average)

    def values(self, variable: Variable, rows: np.ndarray) -> np.ndarray:
        """Return a number's standardised values, with NaN for empty cells."""
        features = rows[:, variable.span]
        is_average = (features == variable.usual).all(1) & self.has_average
        return np.where((features[:, 0] == 0) & ~is_average, np.nan, features[:, 0].astype(float))

    def aspects(self, variable: Variable, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Measure encoded rows. A share's aspect is true or false, and any other is NaN for an empty cell."""
        features = rows[:, variable.span]
        if variable.levels:
            codes = {f"={name}": code for name, code in variable.levels.items()} | {"unknown": variable.usual}
            return {name: np.asarray((features == code).all(1)) for name, code in codes.items()}
        if variable.unit is None:
            empty = np.count_nonzero(features, axis=1) == 0
            directions = {f"topic {n + 1}": each for n, each in enumerate(features.T[:_DIRECTIONS])}
            directions["topic"] = np.linalg.norm(features, axis=1)
            topics = {name: np.where(empty, np.nan, each) for name, each in directions.items()}
            return topics | {"empty": empty}
        values = self.values(variable, rows)
        if not self.knots:
            return {"empty": np.isnan(values)}
        level = np.interp(values, self.knots, self.scores).clip(-_FURTHEST, _FURTHEST)
        outside = _outside(values, self.knots[1], self.knots[-2])
        return {"level": level, "spread": np.abs(level), "outside": outside, "empty": np.isnan(values)}


class ColumnProfile(BaseModel, frozen=True):
    """One column's gauge, and how each of its aspects varied."""

    gauge: Gauge
    aspects: dict[str, Variation]

    @classmethod
    def of(cls, variable: Variable, rows: Rows) -> Self:
        """Profile training rows. Whether one is unknown or outside is judged by the other tasks' rows."""
        assert rows.tasks is not None
        gauge = Gauge.of(variable, rows.features)
        aspects = gauge.aspects(variable, rows.features)
        if "unknown" in aspects:
            codes = pd.util.hash_pandas_object(pd.DataFrame(rows.features[:, variable.span]), index=False)
            aspects["unknown"] |= pd.Series(rows.tasks).groupby(codes).transform("nunique").to_numpy() == 1
        if "outside" in aspects:
            values = pd.Series(gauge.values(variable, rows.features))
            low, high = (
                values.groupby(rows.tasks).min().nsmallest(2),
                values.groupby(rows.tasks).max().nlargest(2),
            )
            aspects["outside"] = _outside(values.to_numpy(), low.iloc[-1], high.iloc[-1])
        measured = {
            name: Variation.of(values.astype(float), rows.tasks, rows.times if values.any() else None)
            for name, values in aspects.items()
        }
        return cls(gauge=gauge, aspects=measured)


class Profile(BaseModel, frozen=True):
    """The profile of each column by name, and what told the rows of a task apart."""

    columns: dict[str, ColumnProfile]
    identity: Identity

    @classmethod
    def of(cls, pool: Pool) -> Self | None:
        """Profile a sample of the training tasks, unless there are no tasks or no columns to name."""
        variables = pool.format.variables()
        if pool.rows.targets is None or not 0 < len(variables) <= MOST_COLUMNS:
            return None
        names = list(pool.members)
        pool = pool.only(names[:: len(names) // _MOST_TASKS + 1])
        few = pool.only(list(pool.members)[:: int(pool.sizes.sum()) // _MOST_ROWS + 1])
        rows = pool.thinned(_MOST_ROWS // len(pool.members)).compact().rows
        columns = {variable.name: ColumnProfile.of(variable, rows) for variable in variables}
        return cls(columns=columns, identity=identity_of(few.compact().rows))


def identity_of(rows: Rows, slips: float = 0.02) -> Identity:
    """Find the least that tells these encoded rows apart within their tasks, but for a share of `slips`."""
    if rows.times is None or rows.tasks is None:
        return "nothing"
    keys = pd.DataFrame(np.column_stack([rows.tasks, rows.times, rows.features]))
    if keys.duplicated([0, 1]).sum() <= slips * len(keys):
        return "time"
    return "time and inputs" if keys.duplicated().sum() <= slips * len(keys) else "nothing"


def _outside(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return np.abs(values - (low + high) / 2) > (0.5 + _MARGIN) * (high - low)
