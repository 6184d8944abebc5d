"""Whatever is given to `predict`, and its features."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor

from taskwise.data.arrays.reading import as_numbers, read_npz
from taskwise.data.images.folders import find_images
from taskwise.data.images.lists import ImageList
from taskwise.data.pool import Pool
from taskwise.data.tables.collect import find_column, task_names
from taskwise.data.tables.files import read_table
from taskwise.errors import TaskwiseError
from taskwise.evaluation.features import encode_rows
from taskwise.trained import Trained


@dataclass(frozen=True)
class Queries:
    """Unlabelled inputs, each one's task if it is named, and the columns that stand for it in a table."""

    inputs: Any
    tasks: Any
    shown: pd.DataFrame

    @classmethod
    def of(cls, given: Any, trained: Trained, tasks: Any = None) -> Self:
        if trained.preprocessing.inputs.kind == "images":
            images = ImageList.of(_images(given))
            return cls(images, tasks, pd.DataFrame({"path": [images.name(n) for n in range(len(images))]}))
        if isinstance(given, list) and given and isinstance(given[0], str | os.PathLike):
            return cls._of_files([cls.of(path, trained) for path in given])
        if isinstance(given, str | os.PathLike) and Path(given).suffix.lower() == ".npz":
            arrays = read_npz(Path(given), required="x")
            given, tasks = arrays["x"], arrays.get("task", tasks)
        elif isinstance(given, str | os.PathLike):
            given = read_table(Path(given))
        if not isinstance(given, pd.DataFrame):
            given = given if trained.preprocessing.inputs.kind == "table" else as_numbers(given)
            return cls(given, tasks, pd.DataFrame({"row": np.arange(len(given))}))
        config = trained.config.data
        tasks = task_names(given, config.task or "task") if tasks is None else tasks
        if trained.preprocessing.inputs.kind == "table":
            return cls(given, tasks, given)
        others = [find_column(given, name) for name in ("task", "y")]
        return cls(given.drop(columns=others, errors="ignore"), tasks, given)

    @classmethod
    def _of_files(cls, files: Sequence[Self]) -> Self:
        if len({(tuple(own.shown.columns), own.tasks is None) for own in files}) > 1:
            raise TaskwiseError("These files do not have the same columns. Predict them one at a time.")
        if len(files) == 1:
            return files[0]
        join = pd.concat if isinstance(files[0].inputs, pd.DataFrame) else np.concatenate
        tasks = None if files[0].tasks is None else np.concatenate([own.tasks for own in files])
        return cls(join([own.inputs for own in files]), tasks, pd.concat([own.shown for own in files]))


def _images(given: Any) -> Sequence:
    if isinstance(given, pd.DataFrame):
        raise TaskwiseError(
            "This model takes images, and got a table. Pass image files, folders or PIL images."
        )
    images: list = []
    for item in [given] if isinstance(given, str | os.PathLike | Image.Image) else given:
        if not isinstance(item, str | os.PathLike):
            images.append(item)
        elif not Path(item).exists():
            raise TaskwiseError(f"{item} does not exist. Check the path.")
        elif found := find_images(Path(item)) if Path(item).is_dir() else [str(item)]:
            images += found
        else:
            raise TaskwiseError(f"{item} holds no images. Pass image files, or folders of them.")
    return images


def features_of(trained: Trained, inputs: Any) -> tuple[Tensor, dict[int, str]]:
    """Each input's features, on the CPU, and why each unreadable one is so."""
    if not len(inputs):
        raise TaskwiseError("There are no inputs. Pass at least one row or image.")
    rows, unreadable = trained.preprocessing.encode(inputs)
    pool = Pool(rows, trained.preprocessing.inputs, {"": np.arange(len(rows))})
    return torch.from_numpy(encode_rows(pool, trained.meta.encoder, trained.meta.device)), unreadable
