"""A column of dates."""

from typing import Literal, final

import numpy as np
import pandas as pd

from taskwise.config import DataConfig
from taskwise.data.tables.cells import Dialect
from taskwise.data.tables.columns.base import is_declared_categorical
from taskwise.data.tables.columns.quantity import Quantity

_SEASONS = {365.25: 2, 7.0: 3, 1.0: 2}  # the year, the week and the day, each with so many harmonics


@final
class Date(Quantity, frozen=True):
    """Dates, counted in days, with the seasons of the year, the week and the day."""

    type: Literal["date"] = "date"

    @classmethod
    def claims(cls, cells: pd.Series, dialect: Dialect, config: DataConfig) -> bool:
        return not is_declared_categorical(cells, config) and dialect.calendar(cells.name) is not None

    @classmethod
    def values(cls, cells: pd.Series, dialect: Dialect) -> np.ndarray:
        return dialect.clock(cells)

    @classmethod
    def seasons(cls, values: np.ndarray) -> list[float]:
        """Keep the seasons that the dates span, and the harmonics that are at least two steps long."""
        dates = np.unique(values)
        step = np.median(np.diff(dates)) if len(dates) > 1 else np.inf
        spanned = {period: count for period, count in _SEASONS.items() if np.ptp(dates) >= period}
        harmonics = (period / n for period, count in spanned.items() for n in range(1, count + 1))
        return [period for period in harmonics if period >= 2 * step]
