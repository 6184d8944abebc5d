"""Noticing a column of times in a table that was given no order column."""

import re

import numpy as np
import pandas as pd

from taskwise.config import DataConfig
from taskwise.data.collection import Collection
from taskwise.data.tables.cells import header_key, holds_dates
from taskwise.errors import warn

_TIME = (
    r"(year|quarter|month|week|day|date|period|time|timestamp|t|step|visit|wave)s?( (number|no|index|id))?"
)


def warn_of_unordered_time(data: Collection, config: DataConfig) -> None:
    """Say which question the run answers, if a column looks like time and no order column was named."""
    if config.order is not None or config.forecast is False:
        return
    if config.holds_trials:  # a trial's time is how long it ran
        return
    rows = np.concatenate(list(data.units.values())[:200])
    assert data.tasks is not None
    for name, cells in data.inputs.iloc[rows].items():
        if _is_time(cells, data) and cells.groupby(data.tasks[rows]).nunique().median() > 1:
            warn(
                f"Column {name!r} looks like time. As there is no --order, it is an input like any other, "
                "and the run is fitted and scored for filling gaps among a task's rows. To predict what "
                f"comes next, pass --order {name}. To confirm that you are filling gaps, pass --no-forecast."
            )
            return


def _is_time(cells: pd.Series, data: Collection) -> bool:
    if re.fullmatch(_TIME, header_key(cells.name)) and data.inputs.attrs["dialect"].numeric_share(cells) == 1:
        return True
    return holds_dates(cells)
