"""Noticing columns that are unlikely to be read as their author meant."""

import numpy as np
import pandas as pd

from taskwise.config import DataConfig
from taskwise.data.collection import Collection
from taskwise.data.lookalikes import warn_of_lookalikes
from taskwise.data.tables.cells import header_key, is_typed
from taskwise.data.tables.columns import Category, kind_of
from taskwise.data.tables.columns.base import is_declared_categorical
from taskwise.data.tables.columns.category import category_keys
from taskwise.data.tables.columns.text import warn_of_sentences
from taskwise.errors import listing, warn


def warn_of_columns(data: Collection, config: DataConfig) -> None:
    """Warn of constant columns, and of categories that may come from typing mistakes."""
    dialect, constant = data.inputs.attrs["dialect"], []
    for name, cells in data.inputs.items():
        is_category = kind_of(cells, dialect, config) is Category
        values = category_keys(cells) if is_category else cells
        if values.nunique(dropna=is_category) < 2:
            constant.append(name)
        elif is_category and not is_declared_categorical(cells, config):
            dialect.warn_if_mostly_numbers(cells, "categories")
            warn_of_sentences(cells)
            warn_of_lookalikes(f"Column {name!r}", values, "and count as one")
    if constant:
        warn(f"Left out columns that are empty or never vary: {listing(constant)}.")


def warn_of_identifiers(data: Collection, order: str | None) -> None:
    """Warn of columns that count up like an id. They are kept, as a visit's number is a real input."""
    if data.tasks is None:
        return
    dialect = data.inputs.attrs["dialect"]
    rows = np.concatenate(list(data.units.values())[:200])
    for name, cells in data.inputs.iloc[rows].items():
        if header_key(name) == header_key(order) or not is_typed(cells):
            continue
        values = pd.Series(dialect.numbers(cells))
        if values.isna().any() or (values % 1 != 0).any() or values.between(1900, 2100).all():  # years
            continue
        by_task = values.groupby(data.tasks[rows])
        unrepeated = by_task.nunique().sum() > 0.95 * len(values)
        consecutive = (by_task.max() - by_task.min() + 1).sum() < 3 * len(values)
        if unrepeated and consecutive and by_task.size().mean() > 3:
            warn(
                f"Column {name!r} looks like an identifier: it counts up and hardly repeats within a task. "
                f"If it is one, leave it out with --drop {name}; if it is time, pass --order {name}."
            )
