"""Reading arrays, `.npz` files and PyTorch data sets."""

import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.utils.data import Dataset

from taskwise.data.collection import Collection
from taskwise.data.task_keys import TaskKeys
from taskwise.errors import TaskwiseError


def as_numbers(inputs: Any) -> np.ndarray:
    """A finite float32 array with one row for each example."""
    try:
        with np.errstate(over="ignore"):
            rows = np.asarray(inputs.detach().cpu() if isinstance(inputs, Tensor) else inputs, np.float32)
    except (ValueError, TypeError) as error:
        raise TaskwiseError(f"The inputs must be an array of numbers: {error}.") from None
    rows = rows.reshape(-1, 1) if rows.ndim < 2 else rows
    bad = np.flatnonzero(~np.isfinite(rows).all(tuple(range(1, rows.ndim))))
    if len(bad):
        raise TaskwiseError(f"Row {bad[0]} of the inputs holds NaN or infinity. Fill or remove such rows.")
    return rows


def from_arrays(inputs: Any, labels: Any, tasks: Any = None, origin: str | None = None) -> Collection:
    rows, labels = as_numbers(inputs), as_labels(labels, len(inputs))
    return Collection("arrays", rows, labels, as_tasks(tasks, len(rows)), origin=origin)


def as_tasks(ids: Any, count: int) -> np.ndarray | None:
    """The keys of one task id for each of `count` examples, or None if there are no ids."""
    if ids is None:
        return None
    return as_labels(
        TaskKeys.of(as_labels(ids, count, "task names").astype(str)), count, "task names"
    ).astype(str)


def as_labels(labels: Any, count: int, noun: str = "labels") -> np.ndarray:
    mixed = isinstance(labels, list | tuple) and len(set(map(type, labels))) > 1
    values = np.asarray(labels, object if mixed and any(isinstance(v, str) for v in labels) else None)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.shape != (count,) or not count:
        raise TaskwiseError(
            f"There are {count} inputs and {noun} of shape {values.shape}. Give one for each."
        )
    if pd.isna(values).any() or (values.dtype.kind == "f" and np.isinf(values).any()):
        raise TaskwiseError(f"Some {noun} are missing or infinite. Remove those examples.")
    return values


def from_dataset(dataset: Dataset) -> Collection:
    """A map-style data set of `(input, label)` or `(input, label, task)` items, read once into memory."""
    items = [dataset[position] for position in range(len(dataset))]  # type: ignore[arg-type]
    if not items:
        raise TaskwiseError("The data set is empty.")
    inputs, *others = zip(*items, strict=True)
    labels, *tasks = ([v.item() if isinstance(v, Tensor) else v for v in column] for column in others)
    return from_arrays(torch.stack([torch.as_tensor(x) for x in inputs]), labels, tasks[0] if tasks else None)


def is_npz(given: object) -> bool:
    """Whether this is the path of an `.npz` file."""
    return isinstance(given, str | os.PathLike) and Path(given).suffix.lower() == ".npz"


def read_npz(path: Path, required: str = "xy") -> dict[str, np.ndarray]:
    try:
        with np.load(path, allow_pickle=False) as archive:
            arrays = {name: archive[name] for name in ("x", "y", "task") if name in archive}
    except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise TaskwiseError(f"Cannot read {path}: {error}. Save plain arrays with numpy.savez.") from None
    for name in required:
        if name not in arrays:
            raise TaskwiseError(f"{path} has no array {name!r}. Save it as numpy.savez(path, x=..., y=...).")
    return arrays
