"""A column of numbers."""

from typing import Literal, final

import numpy as np
import pandas as pd

from taskwise.config import DataConfig
from taskwise.data.tables.cells import Dialect
from taskwise.data.tables.columns.base import is_declared_categorical
from taskwise.data.tables.columns.quantity import Quantity


@final
class Number(Quantity, frozen=True):
    """Numbers in any of the spellings that a `Dialect` reads."""

    type: Literal["number"] = "number"

    @classmethod
    def claims(cls, cells: pd.Series, dialect: Dialect, config: DataConfig) -> bool:
        """A few words among many distinct numbers are mistakes to report. Among few, all are categories."""
        share = dialect.numeric_share(cells)
        numeric = share == 1 or (share > 0.8 and cells.nunique() > 12)
        return numeric and not is_declared_categorical(cells, config)

    @classmethod
    def values(cls, cells: pd.Series, dialect: Dialect) -> np.ndarray:
        return dialect.numbers(cells)

    @classmethod
    def seasons(cls, values: np.ndarray) -> list[float]:
        return []
