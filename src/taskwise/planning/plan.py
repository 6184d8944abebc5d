"""What is asked of a forecast, and the table that answers it for any set of whole series."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from taskwise.inference.model import Model
from taskwise.inference.table import quantile_name
from taskwise.planning.future import new_series, rows_ahead, with_known
from taskwise.planning.history import Histories


@dataclass(frozen=True)
class Plan:
    """The first attributes are the arguments of `forecast`.

    Attributes:
        known: The columns whose coming values the future gives.
        shown: The columns that stand before the answers, unless those are totals.
    """

    horizon: int
    level: float | Sequence[float]
    quantiles: list[float]
    total_by: list[str]
    known: list
    shown: list

    def rows(
        self, model: Model, histories: Histories, future: pd.DataFrame | None, end: float | None = None
    ) -> pd.DataFrame:
        """Return the rows to predict. `end` is when most series end, if these are only some of them."""
        new = new_series(histories, future, model._trained.config.data.task_columns)
        rows = rows_ahead(model._answerer, histories, new, self.horizon, end)
        if self.known:
            assert future is not None
            rows = with_known(model._answerer, rows, future, self.known)
        return rows.reset_index(drop=True)

    def table(self, model: Model, rows: pd.DataFrame) -> pd.DataFrame:
        """Predict those rows, with their median and without the columns that only helped."""
        quantiles, middle = [0.5, *self.quantiles], quantile_name(0.5)
        table = model.predict_table(rows, level=self.level, quantile=quantiles, total_by=self.total_by)
        median = table[middle] if 0.5 in self.quantiles else table.pop(middle)
        table.insert(table.columns.get_loc("upper") + 1, "median", median, allow_duplicates=True)
        hidden = [] if self.total_by else [n for n, name in enumerate(rows.columns) if name not in self.shown]
        return table.iloc[:, [place for place in range(table.shape[1]) if place not in hidden]]
