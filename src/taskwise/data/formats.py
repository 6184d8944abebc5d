"""The table of input formats."""

from taskwise.data.arrays.format import ArrayFormat
from taskwise.data.base import Format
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
