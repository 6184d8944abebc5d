"""The kinds of column, each of which turns its cells into features."""

from typing import Annotated

import pandas as pd
from pydantic import Field

from taskwise.config import DataConfig
from taskwise.data.tables.cells import Dialect
from taskwise.data.tables.columns.base import Column
from taskwise.data.tables.columns.category import Category
from taskwise.data.tables.columns.date import Date
from taskwise.data.tables.columns.logarithm import Logarithm
from taskwise.data.tables.columns.number import Number
from taskwise.data.tables.columns.text import Text

COLUMNS: tuple[type[Column], ...] = (Text, Date, Logarithm, Number, Category)
"""A column is of the first of these kinds that claims it."""

AnyColumn = Annotated[Text | Date | Logarithm | Number | Category, Field(discriminator="type")]

__all__ = ["COLUMNS", "AnyColumn", "Category", "Column", "Date", "Number", "Text", "kind_of"]


def kind_of(cells: pd.Series, dialect: Dialect, config: DataConfig) -> type[Column]:
    """The kind of column that these training cells make."""
    return next(kind for kind in COLUMNS if kind.claims(cells, dialect, config))
