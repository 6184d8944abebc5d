"""Noticing that a table has time in it, which its score would otherwise ignore."""

import re

import numpy as np
import pandas as pd

from taskwise.config import DataConfig
from taskwise.data.collection import Collection
from taskwise.data.tables.cells import header_key, holds_dates
from taskwise.errors import warn

_CALENDAR = r"year|quarter|month|week|day|date|period"
_TIME = rf"({_CALENDAR}|time|timestamp|t|step|visit|wave)s?( (number|no|index|id))?"


def warn_of_unordered_time(data: Collection, config: DataConfig) -> None:
    """Warn where the score would be for filling gaps, and may be taken for a forecast's."""
    if config.order is not None:
        if config.forecast is None and not data.dated and re.fullmatch(_CALENDAR, header_key(config.order)):
            warn(
                f"{config.order!r} is taken as each task's own clock, so training sees other tasks' later "
                "rows. If it is a shared calendar and you will predict past its end, the score flatters: "
                "pass --forecast. Otherwise, --no-forecast silences this."
            )
        return
    rows = np.concatenate(list(data.units.values())[:200])
    assert data.tasks is not None
    for name, cells in data.inputs.iloc[rows].items():
        if _is_time(cells, data) and cells.groupby(data.tasks[rows]).nunique().median() > 1:
            warn(
                f"Column {name!r} looks like time, and there is no --order. Support rows may then be later "
                "than their queries, so the score is for filling gaps. To predict what comes next, pass "
                f"--order {name}, with --forecast if it is a calendar that all tasks share."
            )
            return


def _is_time(cells: pd.Series, data: Collection) -> bool:
    if re.fullmatch(_TIME, header_key(cells.name)) and data.inputs.attrs["dialect"].numeric_share(cells) == 1:
        return True
    return holds_dates(cells)
