"""A column of dates."""

from typing import ClassVar, Literal, final

import numpy as np
import pandas as pd

from taskwise.config import DataConfig
from taskwise.data.tables.cells import Dialect, holds_dates
from taskwise.data.tables.columns.base import is_declared_categorical
from taskwise.data.tables.columns.quantity import Quantity


@final
class Date(Quantity, frozen=True):
    """Dates, counted in days."""

    unit: ClassVar[str] = "days since 1970-01-01"
    type: Literal["date"] = "date"

    @classmethod
    def claims(cls, cells: pd.Series, dialect: Dialect, config: DataConfig) -> bool:
        return not is_declared_categorical(cells, config) and holds_dates(cells)

    @classmethod
    def values(cls, cells: pd.Series, dialect: Dialect) -> np.ndarray:
        return dialect.days(cells)
