"""Noticing numeric columns that only number the rows."""

import numpy as np
import pandas as pd

from taskwise.data.collection import Collection
from taskwise.errors import warn


def warn_of_identifiers(data: Collection, order: str | None) -> None:
    """A counter can also be a real feature, such as a visit's number, so it is kept and only named."""
    dialect = data.inputs.attrs["dialect"]
    rows = np.concatenate(list(data.units.values())[:200])
    assert data.tasks is not None
    for name, cells in data.inputs.iloc[rows].items():
        if name == order or dialect.numeric_share(cells) < 1:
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
