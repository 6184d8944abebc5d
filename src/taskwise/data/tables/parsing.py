"""Parsing a table's numbers and dates once, so that later stages get typed columns."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from taskwise.data.tables.calendar import Hints, from_days
from taskwise.data.tables.cells import Dialect, is_typed
from taskwise.data.tables.columns import Column, Date
from taskwise.data.tables.columns.quantity import Quantity
from taskwise.data.wild import warn_of_wild


def parsed(
    frame: pd.DataFrame,
    kinds: Mapping[object, type[Column]],
    dialect: Dialect,
    find_wild: Callable[[object, np.ndarray], np.ndarray],
) -> pd.DataFrame:
    """The frame with typed numbers, dates on the local clock, and wild cells emptied.

    Args:
        frame: The table's inputs, with no name twice.
        kinds: The kind of each column that is used, by its header in the frame.
        dialect: How the frame spells them.
        find_wild: Takes a header and that column's values, and marks the wild ones.
    """
    columns = {}
    for header, cells in frame.items():
        kind, columns[header] = kinds.get(header), cells.array
        if kind is None or not issubclass(kind, Quantity):
            continue
        values = dialect.clock(cells) if issubclass(kind, Date) else dialect.numbers(cells)
        if (wild := find_wild(header, values)).any():
            warn_of_wild(
                f"Column {header!r}", cells[wild].rename("row {}".format), "Those cells count as empty."
            )
            values = np.where(wild, np.nan, values)
        if issubclass(kind, Date):
            columns[header] = from_days(values)
        elif wild.any() or not is_typed(cells):
            columns[header] = values
    typed = pd.DataFrame(columns, frame.index)
    typed.attrs["dialect"] = replace(dialect, hints=Hints(irregular=True))  # its dates are final
    return typed
