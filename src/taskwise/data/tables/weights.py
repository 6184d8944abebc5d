"""A table's column of weights, such as exposures or survey weights."""

from dataclasses import replace

import numpy as np
import pandas as pd

from taskwise.compute.console import note
from taskwise.config import DataConfig
from taskwise.data.collection import Collection
from taskwise.data.tables.cells import Dialect, header_key
from taskwise.data.tables.headers import Headers, named_columns
from taskwise.data.tables.messages import where
from taskwise.errors import TaskwiseError


def with_weights(data: Collection, config: DataConfig) -> Collection:
    """Move the column `data.weight` from the inputs to the weights. A row of weight 0 is left out."""
    if config.weight is None:
        return data
    if data.kind != "table":
        raise TaskwiseError("Weights are a column of a table of tasks. Pass such a table, or drop --weight.")
    if [*map(header_key, [*named_columns(config), *config.drop])].count(header_key(config.weight)) > 1:
        raise TaskwiseError(f"{config.weight!r} cannot be the weight and have another role. Choose one.")
    cells = data.inputs[Headers(data.inputs).require(config.weight)]
    weights = data.inputs.attrs["dialect"].numbers(cells)
    _refuse(cells, ~(weights >= 0))
    if not weights.any():
        raise TaskwiseError(f"Every weight in {config.weight!r} is 0. Give rows that count.")
    data = replace(data, inputs=data.inputs.drop(columns=cells.name), weights=weights)
    if weights.all():
        return data
    note(f"{np.sum(weights == 0):,} rows have the weight 0, and are left out.")
    return data[np.flatnonzero(weights)]


def query_weights(frame: pd.DataFrame, config: DataConfig, dialect: Dialect) -> np.ndarray | None:
    """Read the weights of rows that are asked about. Their cells may be empty, and the column absent."""
    if config.weight is None:
        return None
    if (header := Headers(frame).find(config.weight)) is None:
        return np.full(len(frame), np.nan)
    weights = dialect.numbers(frame[header])
    _refuse(frame[header], weights < 0)
    return weights


def _refuse(cells: pd.Series, bad: np.ndarray) -> None:
    if bad.any():
        raise TaskwiseError(f"{where(cells, bad)}, where a weight belongs. Give a number of at least 0.")
