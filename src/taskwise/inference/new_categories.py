"""The categories that training did not see. All are encoded alike, so only the table tells them apart."""

from typing import Any

import numpy as np
import pandas as pd

from taskwise.data.base import Format
from taskwise.data.tables.columns.category import category_keys
from taskwise.data.tables.headers import Headers


def new_categories(form: Format, inputs: Any, encoded: np.ndarray) -> dict[str, pd.Series]:
    """Return each column of categories in `inputs`, with NA in the place of every cell that is not new."""
    columns = {}
    for variable in (variable for variable in form.variables() if variable.levels):
        is_unknown = (encoded[:, variable.span] == variable.usual).all(1)
        columns[variable.name] = pd.Series(None, range(len(encoded)), object)
        if is_unknown.any() and isinstance(inputs, pd.DataFrame):
            cells = inputs[Headers(inputs).require(variable.name)]
            columns[variable.name][is_unknown] = category_keys(cells[is_unknown]).to_numpy(object)
    return columns


def category_marks(form: Format, inputs: Any, encoded: np.ndarray) -> np.ndarray:
    """Return (rows, columns of categories) hashes of the new categories, with 0 for every other cell."""
    columns = new_categories(form, inputs, encoded)
    marks = np.zeros((len(encoded), len(columns)), np.int32)
    for number, cells in enumerate(columns.values()):
        marks[cells.notna(), number] = pd.util.hash_array(cells.dropna().to_numpy()).astype(np.int32)
    return marks
