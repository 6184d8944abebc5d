"""Queries that are rows: a table or an array, in memory or in one or more files."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from taskwise.config import DataConfig
from taskwise.data.arrays.reading import is_npz, read_npz
from taskwise.data.base import Queries
from taskwise.data.tables.collect import task_keys
from taskwise.data.tables.files import read_table
from taskwise.errors import TaskwiseError


def from_files(given: Any, config: DataConfig) -> Queries:
    """Read a file or a list of them. A DataFrame or an array stands for itself."""
    if isinstance(given, list) and given and isinstance(given[0], str | os.PathLike):
        return _joined([from_files(path, config) for path in given])
    tasks = None
    if is_npz(given):
        arrays = read_npz(Path(given), required="x")
        given, tasks = arrays["x"], arrays.get("task")
    elif isinstance(given, str | os.PathLike):
        given = read_table(Path(given))
    if isinstance(given, pd.DataFrame):
        return Queries(given, task_keys(given, config.task or "task"), given)
    return Queries(given, tasks, pd.DataFrame({"row": np.arange(len(given))}))


def _joined(files: Sequence[Queries]) -> Queries:
    if len({(tuple(file.shown.columns), file.tasks is None) for file in files}) > 1:
        raise TaskwiseError("These files do not have the same columns. Predict them one at a time.")
    if len(files) == 1:
        return files[0]
    join = pd.concat if isinstance(files[0].inputs, pd.DataFrame) else np.concatenate
    tasks = None if files[0].tasks is None else np.concatenate([file.tasks for file in files])
    return Queries(join([file.inputs for file in files]), tasks, pd.concat([file.shown for file in files]))
