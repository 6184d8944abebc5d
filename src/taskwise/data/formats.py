"""The table of input formats, and what a collection needs its format for."""

import hashlib

import pandas as pd

from taskwise.data.arrays.format import ArrayFormat
from taskwise.data.base import Format
from taskwise.data.collection import Collection
from taskwise.data.images.format import ImageFormat
from taskwise.data.tables.format import TableFormat
from taskwise.data.text.format import TextFormat

FORMATS: dict[str, type[Format]] = {
    "text": TextFormat,
    "images": ImageFormat,
    "arrays": ArrayFormat,
    "table": TableFormat,
}
"""Each kind of input's class. They are offered data in this order, and a table takes any file left over."""


def format_of(data: Collection) -> type[Format]:
    """Return the class of the format that read these examples."""
    return FORMATS[data.kind]


def name_of(data: Collection, row: int) -> str:
    """Return what a message calls the example at this position."""
    return format_of(data).name(data.inputs, row)


def digest(data: Collection) -> str:
    """Return a hash that changes when the data does, and not when it is moved."""
    data, hashed = data.as_read or data, hashlib.sha256()
    for values in (data.labels, data.tasks, data.times):
        if values is not None:
            hashed.update(pd.util.hash_array(values.astype(object) if values.dtype.kind == "U" else values))
    hashed.update(format_of(data).fingerprint(data.inputs))
    return hashed.hexdigest()[:16]
