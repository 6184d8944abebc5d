"""Reading queries from a table or an array, which may be in memory or in one or more files."""

import os
from collections.abc import Callable, Collection, Sequence, Sized
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from taskwise.config import DataConfig
from taskwise.data.arrays.reading import is_npz, read_npz
from taskwise.data.base import Queries
from taskwise.data.tables.collect import task_ids
from taskwise.data.tables.files import read_table
from taskwise.data.tables.frames import is_frame, plain_frame
from taskwise.data.tables.headers import named_columns
from taskwise.errors import TaskwiseError


def from_files(
    given: Any,
    config: DataConfig,
    expected: Collection[str] = (),
    parse: Callable[[Queries], Queries] = lambda queries: queries,
) -> Queries:
    """Read queries from a file, a list of files, a data frame or an array.

    Args:
        given: What the user gave to `predict`.
        config: The settings for reading.
        expected: The columns that hold the inputs.
        parse: Reads the cells of one file's queries. It comes before joining, as files differ in spelling.
    """
    if isinstance(given, list | tuple) and given and all(isinstance(p, str | os.PathLike) for p in given):
        return _joined([from_files(path, config, expected, parse) for path in given])
    names, tasks = [*named_columns(config), *expected], None
    if is_npz(given):
        arrays = read_npz(Path(given), required="x")
        given, tasks = arrays["x"], arrays.get("task")
    elif isinstance(given, str | os.PathLike):
        given = read_table(Path(given).expanduser(), names)
    if is_frame(given):
        shown = plain_frame(given)
        frame = plain_frame(shown, names)
        return parse(Queries(frame, task_ids(frame, config.task_columns or ["task"]), shown))
    if not isinstance(given, Sized) or isinstance(given, dict):
        raise TaskwiseError(
            f"Cannot predict for a {type(given).__name__}. Pass a data frame, a file or an array."
        )
    return parse(Queries(given, tasks, pd.DataFrame({"row": np.arange(len(given))})))


def _joined(files: Sequence[Queries]) -> Queries:
    if len({(frozenset(file.shown.columns), file.tasks is None) for file in files}) > 1:
        raise TaskwiseError("These files do not have the same columns. Predict them one at a time.")
    if len(files) == 1:
        return files[0]
    join = pd.concat if isinstance(files[0].inputs, pd.DataFrame) else np.concatenate
    tasks = None if files[0].tasks is None else np.concatenate([np.asarray(f.tasks, object) for f in files])
    times = [file.times for file in files if file.times is not None]
    weights = [file.weights for file in files if file.weights is not None]
    starts = np.cumsum([0, *(len(file.shown) for file in files)]).tolist()
    problems = {
        start + row: why
        for start, file in zip(starts, files, strict=False)
        for row, why in file.problems.items()
    }
    inputs = join([file.inputs for file in files])
    if isinstance(inputs, pd.DataFrame):  # the cells have been read, so any file's dialect will do
        inputs.attrs = files[0].inputs.attrs
    return Queries(
        inputs,
        tasks,
        pd.concat([file.shown for file in files]),
        np.concatenate(times) if len(times) == len(files) else None,
        problems,
        next(filter(None, (file.misnamed_tasks for file in files)), None),
        np.concatenate(weights) if weights else None,
    )
