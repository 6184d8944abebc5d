"""Reading arrays and `.npz` files."""

import os
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from taskwise.data.collection import Collection
from taskwise.data.task_keys import TaskKeys
from taskwise.errors import TaskwiseError


def as_numbers(inputs: Any, pad: float | None = None) -> np.ndarray:
    """A finite array with one row for each example. Integers stay integers, and all else becomes float32.

    Args:
        inputs: An array, a tensor, or a list of either.
        pad: What to fill sequences of uneven length with, at their end. Without it they are refused.
    """
    try:
        rows = _stacked(inputs, pad) if isinstance(inputs, list | tuple) else _array(inputs)
        with np.errstate(over="ignore"):
            rows = rows if rows.dtype.kind in "iu" else rows.astype(np.float32, copy=False)
    except TaskwiseError:
        raise
    except (ValueError, TypeError) as error:
        raise TaskwiseError(f"The inputs must be an array of numbers: {error}.") from None
    rows = rows.reshape(-1, 1) if rows.ndim < 2 else rows
    bad = np.flatnonzero(~np.isfinite(rows).all(tuple(range(1, rows.ndim))))
    if len(bad):
        raise TaskwiseError(f"Row {bad[0]} of the inputs holds NaN or infinity. Fill or remove such rows.")
    return rows


def _array(values: Any) -> np.ndarray:
    if isinstance(values, Tensor):
        values = values.detach().cpu()
        return (values.float() if values.is_floating_point() else values).numpy()
    return np.asarray(values)


def _stacked(examples: Sequence, pad: float | None) -> np.ndarray:
    rows = [_array(example) for example in examples]
    shapes = sorted({row.shape for row in rows})
    if len(shapes) <= 1:
        return np.array(rows)
    if pad is None or not shapes[0] or len({shape[1:] for shape in shapes}) > 1:
        raise TaskwiseError(
            f"The inputs differ in shape, from {shapes[0]} to {shapes[-1]}. Give them one shape. If they are "
            "sequences, fit with --set data.pad=0, or whatever value your encoder takes for padding."
        )
    return np.concatenate([padded(row[None], shapes[-1][0], pad) for row in rows])


def padded(rows: np.ndarray, length: int, pad: float) -> np.ndarray:
    """Pad (n, steps, ...) sequences at their end, up to `length` steps."""
    filler = np.full((len(rows), length - rows.shape[1], *rows.shape[2:]), pad)
    is_whole = rows.dtype.kind in "iu" and pad == round(pad)
    return np.concatenate([rows, filler], 1, dtype=np.int64 if is_whole else np.float32, casting="unsafe")


def from_arrays(
    inputs: Any, labels: Any, tasks: Any = None, origin: str | None = None, pad: float | None = None
) -> Collection:
    """Labelled examples from arrays with one entry for each. `pad` is as in `as_numbers`."""
    rows = as_numbers(inputs, pad)
    return Collection("arrays", rows, as_labels(labels, len(rows)), as_tasks(tasks, len(rows)), origin=origin)


def as_tasks(ids: Any, count: int) -> np.ndarray | None:
    """Each example's task key, or None if there are no ids. There must be `count` ids."""
    if ids is None:
        return None
    return as_labels(
        TaskKeys.of(as_labels(ids, count, "task names").astype(str)), count, "task names"
    ).astype(str)


def as_labels(labels: Any, count: int, noun: str = "labels") -> np.ndarray:
    """One label for each of `count` examples, with none missing. `noun` is what a message calls them."""
    labels = _array(labels) if isinstance(labels, Tensor) and not labels.is_cpu else labels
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


def is_npz(given: object) -> bool:
    """Whether this is the path of an `.npz` file."""
    return isinstance(given, str | os.PathLike) and Path(given).suffix.lower() == ".npz"


def read_npz(path: Path, required: str = "xy") -> dict[str, np.ndarray]:
    """The file's arrays `x`, `y` and `task`. Each letter of `required` names one that it must have."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            arrays = {name: archive[name] for name in ("x", "y", "task") if name in archive}
    except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise TaskwiseError(f"Cannot read {path}: {error}. Save plain arrays with numpy.savez.") from None
    for name in required:
        if name not in arrays:
            raise TaskwiseError(f"{path} has no array {name!r}. Save it as numpy.savez(path, x=..., y=...).")
    return arrays
