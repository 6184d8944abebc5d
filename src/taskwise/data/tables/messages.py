"""Pointing at a cell in a message."""

import numpy as np
import pandas as pd


def where(column: pd.Series, bad: pd.Series | np.ndarray) -> str:
    """The start of a message, which names the first bad cell, its column and its row."""
    position = int(np.argmax(np.asarray(bad)))
    cell = str(column.iloc[position])[:80]
    return f"Column {column.name!r} has {cell!r} in row {column.index[position]}"
