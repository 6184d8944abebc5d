"""Converting a table's cells to the strings that a tokenizer gets."""

import numbers
import unicodedata
from collections.abc import Iterable

import pandas as pd

from taskwise.errors import TaskwiseError


def as_sentences(cells: Iterable[object]) -> list[str]:
    """Convert each cell to text, and a missing one to "". Words such as "NA" and "none" are kept."""
    return [_sentence(cell) for cell in cells]


def _sentence(cell: object) -> str:
    if isinstance(cell, str):
        whole = cell.encode(errors="replace").decode()  # half an emoji, a lone surrogate, becomes "?"
        return unicodedata.normalize("NFC", whole).replace("\r\n", "\n").strip()
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return ""
    if isinstance(cell, numbers.Number):  # as a spreadsheet stores a message that is only a number
        return str(cell)
    raise TaskwiseError(f"A text must be a string, and one is a {type(cell).__name__}. Pass strings.")
