"""Finding a table's columns by name, whatever their letter case and spacing."""

from collections import defaultdict

import pandas as pd

from taskwise.config import DataConfig
from taskwise.data.tables.cells import header_key
from taskwise.errors import TaskwiseError, unknown


class Headers:
    """An index of a frame's column names, in which each look-up takes constant time."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._columns = frame.columns
        self._by_key = defaultdict(list)
        for column in frame.columns.tolist():
            self._by_key[header_key(column)].append(column)

    def find(self, name: str | None) -> object | None:
        """The column of that name, or None if there is none."""
        alike = [] if name is None else self._by_key.get(header_key(name), [])
        matches = [column for column in alike if str(column) == name] or alike
        if len(matches) > 1:
            raise TaskwiseError(f"The table has more than one column named {name!r}. Rename all but one.")
        return matches[0] if matches else None

    def require(self, name: str) -> object:
        """The column of that name, or an error that suggests the nearest."""
        column = self.find(name)
        if column is None:
            raise unknown("column", name, map(str, self._columns))
        return column


def named_columns(config: DataConfig) -> list[str]:
    """The columns that the settings give a role other than that of an input."""
    return [
        name
        for name in (*config.task_columns, config.target, config.order, config.weight)
        if name is not None
    ]
