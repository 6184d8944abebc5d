"""Converting any library's data frame to pandas."""

from collections.abc import Collection
from typing import Any

import narwhals as nw
import pandas as pd

from taskwise.data.tables.cells import header_key
from taskwise.errors import TaskwiseError

MOST_COLUMNS = 50_000


def is_frame(given: object) -> bool:
    """Whether this is a frame of pandas, polars, Arrow or another library that narwhals knows."""
    if isinstance(given, pd.DataFrame):
        return True
    return isinstance(nw.from_native(given, pass_through=True), nw.DataFrame | nw.LazyFrame)


def plain_frame(given: Any, expected: Collection[str] = ()) -> pd.DataFrame:
    """The frame as a pandas DataFrame, unless it has too many columns. The caller's is not changed.

    Args:
        given: Anything for which `is_frame` holds.
        expected: Columns that the caller will look for. A level of the index by such a name becomes one.
    """
    frame = given if isinstance(given, pd.DataFrame) else nw.from_native(given).lazy().collect().to_pandas()
    if frame.shape[1] > MOST_COLUMNS:
        raise TaskwiseError(
            f"A table may have {MOST_COLUMNS:,} columns, and this has {frame.shape[1]:,}. "
            "Leave some out, or pass the numbers as an array."
        )
    absent = set(map(header_key, expected)) - set(map(header_key, frame.columns))
    levels = [name for name in frame.index.names if name is not None and header_key(name) in absent]
    return frame.reset_index(levels) if levels else frame
