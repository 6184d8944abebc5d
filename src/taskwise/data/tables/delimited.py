"""Splitting delimited text into cells, with Python's `csv`, since only it reports each row's length."""

import csv
import io
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from taskwise.data.tables.layout import HEAD, find_header, packed
from taskwise.errors import TaskwiseError

ONE_COLUMN = "\x00"
"""The separator of a file that has a single column. Decoded text never contains it."""

_SEPARATORS = (ONE_COLUMN, ",", ";", "\t", "|", " ")


def split_rows(path: Path, text: str, expected: Collection[str]) -> tuple[pa.Array, str]:
    """Each row's cells, and the separator. An unpaired quote is an error, as it would swallow many rows."""
    content = text.encode()
    separator = max(_SEPARATORS, key=lambda mark: _merit(content, mark, expected))
    reader = _reader(content, separator, strict=True)
    try:
        return packed(reader), separator
    except csv.Error as error:
        remedy = "Put quotes around each cell that holds a quote, and double the quotes inside it"
        if "field limit" in str(error):
            remedy = "Close the quote that is open there, or shorten the cell"
        raise TaskwiseError(
            f"Cannot read {path}, at or above line {reader.line_num}: {error}. {remedy}."
        ) from None


def _reader(content: bytes, separator: str, strict: bool) -> Any:
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _merit(content: bytes, separator: str, expected: Collection[str]) -> tuple[int, bool, int, int]:
    """Score a separator by the expected names that it finds, and by the rows that it splits like the header.

    A space splits any sentence, so it loses to any other separator that finds as many names.
    """
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(islice(_reader(content, separator, strict=False), HEAD))
    header = find_header(rows, expected)
    lengths = [len(row) for row in rows[header.row :] if "".join(row).strip()]
    if not lengths or lengths[0] < 2:
        return header.matches, False, 0, 0
    # R starts each row with a name that has no header, and a header may end in a separator.
    usual = (lengths[0], lengths[0] + 1, max(lengths[0] - 1, 2))
    alike = 1 + max(map(lengths[1:].count, usual))
    if alike <= len(lengths) / 2 or len(lengths) == 1 < header.row + 1:
        return header.matches, False, 0, 0
    return header.matches, separator != " ", alike, lengths[0]
