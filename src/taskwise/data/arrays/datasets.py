"""Converting PyTorch data sets into the tuples that every format reads."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import Dataset, IterableDataset

from taskwise.errors import TaskwiseError, listing

_LABEL_KEYS, _TASK_KEYS = ("label", "labels", "target", "y"), ("task", "domain")


def as_tuple(dataset: Dataset) -> tuple[list, ...]:
    """Read a data set once, into `(inputs, labels)` or `(inputs, labels, tasks)`.

    Each item is `(input, label)`, `(input, label, task)`, or a dict with one input, a `label` and
    perhaps a `task`.
    """
    items = [_fields(item) for item in _items(dataset)]
    if (lengths := set(map(len, items))) not in ({2}, {3}):
        raise TaskwiseError(
            f"The items of this data set have {listing(sorted(lengths))} parts. Have each be (input, label), "
            "or (input, label, task)."
        )
    inputs, *others = zip(*items, strict=True)
    return list(inputs), *([_plain(value) for value in column] for column in others)


def without_labels(given: Any) -> Any:
    """The inputs of a data set, whose items may have labels or not. Anything else is returned as it is."""
    return [_fields(item)[0] for item in _items(given)] if isinstance(given, Dataset) else given


def _items(dataset: Any) -> Sequence:
    if isinstance(dataset, IterableDataset) or not hasattr(dataset, "__len__"):
        raise TaskwiseError(
            "Episodes are drawn from all over the data, and this data set is a stream or has no length. "
            "Collect its items first, as with `tuple(zip(*dataset))`."
        )
    if not len(dataset):
        raise TaskwiseError("The data set is empty. Pass one with at least one item.")
    if _only_opens_files(dataset):
        return dataset.samples  # paths, so that full-size photos need not fit in memory
    return [dataset[position] for position in range(len(dataset))]


def _only_opens_files(dataset: Any) -> bool:
    """Whether this is torchvision's `ImageFolder` with its default loader and no transforms."""
    if type(dataset).__module__ != "torchvision.datasets.folder":
        return False
    return dataset.loader.__name__ == "default_loader" and not (dataset.transform or dataset.target_transform)


def _fields(item: Any) -> tuple:
    """An item as a tuple of its input, and its label and task if it has them."""
    if not isinstance(item, Mapping):
        return tuple(item) if isinstance(item, tuple | list) else (item,)
    labels, tasks = ([key for key in keys if key in item][:1] for keys in (_LABEL_KEYS, _TASK_KEYS))
    inputs = [key for key in item if key not in labels + tasks]
    if len(inputs) != 1:
        raise TaskwiseError(
            f"The items of this data set have the keys {listing(item, 8)}, and an encoder takes one input. "
            "Have each item be a dict of that input, `label` and perhaps `task`, or the tuple (input, label)."
        )
    return tuple(item[key] for key in inputs + labels + (tasks if labels else []))


def _plain(value: Any) -> Any:
    """A label or task as a Python value, if it is a tensor or an array of one element."""
    if not isinstance(value, Tensor | np.ndarray):
        return value
    if np.prod(value.shape) != 1:
        raise TaskwiseError(
            f"An item of this data set has a label or task of shape {tuple(value.shape)}. Give each item one "
            "number or class; for several targets, fit a run for each."
        )
    return value.item()
