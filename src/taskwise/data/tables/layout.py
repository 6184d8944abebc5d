"""Finding the table among a file's rows: below its title, and above its totals and notes."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from taskwise.data.tables.cells import TEXT, header_key
from taskwise.data.tables.totals import without_totals
from taskwise.errors import TaskwiseError, listing, warn

HEAD = 100
"""The separator and the header are looked for in this many rows."""

_ROWS = pa.large_list(pa.large_string())


class Header(NamedTuple):
    """The header's position among the rows, and how many of the expected names it holds."""

    row: int
    matches: int


def packed(rows: Iterable[list[str]]) -> pa.Array:
    """Rows of any lengths as one Arrow array, which takes a fraction of the memory of Python's strings."""
    remaining = iter(rows)
    batches = iter(lambda: list(islice(remaining, 500)), [])
    return pa.chunked_array([pa.array(batch, _ROWS) for batch in batches], _ROWS).combine_chunks()


def find_header(rows: Sequence[list[str]], expected: Collection[str]) -> Header:
    """Find the first row with the most expected names. If no row has any, take the first that is full."""
    keys = set(map(header_key, expected))
    matches = [len(keys.intersection(map(header_key, row))) for row in rows[:HEAD]] if keys else []
    if any(matches):
        return Header(int(np.argmax(matches)), max(matches))
    # A title fills a cell or two. The first cell always counts, as pandas and R leave it empty in a header.
    counts = np.array([bool("".join(row).strip()) + sum(map(bool, row[1:])) for row in rows[:HEAD]])
    if not counts.any():
        return Header(0, 0)
    usual = int(np.median(counts[counts > 0]) + 0.5)
    lacks_row_name = np.array([all(row) and len(row) > 1 for row in rows[:HEAD]])
    return Header(int(np.argmax(counts >= usual - (lacks_row_name | (usual > 3)))), 0)


def below_header(path: Path, rows: pa.Array, separator: str, expected: Collection[str]) -> pd.DataFrame:
    """The rows of data under their header. Warnings name every row and column that is left out."""
    cells, starts = rows.flatten(), rows.offsets.to_numpy()
    is_filled = pc.not_equal(pc.utf8_trim_whitespace(cells), "").to_numpy(zero_copy_only=False)
    if not is_filled.any():
        raise TaskwiseError(f"{path} is empty.")
    lengths = np.diff(starts)
    filled = np.diff(np.searchsorted(np.flatnonzero(is_filled), starts))
    first = int(np.argmax(filled > 0))
    header = find_header(rows[first : first + HEAD].to_pylist(), expected)
    top = first + header.row
    names = [name.strip() for name in rows[top].as_py()]
    if not header.matches:
        _require_names(path, names, top)
    body = _body(lengths, filled, top, len(names))
    spare = np.setdiff1d(np.flatnonzero((filled > 0) | (lengths > 1)), np.append(body, top))
    if len(spare):
        warn(f"Left out rows of {path} that stand above its header or below its data: {listing(spare + 1)}.")

    firsts, sizes = starts[body], lengths[body]

    def column(position: int) -> pa.Array:
        taken = cells.take(pa.array(firsts + position, mask=sizes <= position))
        return taken.fill_null("") if taken.null_count else taken

    def has_text(position: int) -> np.ndarray:
        return (sizes > position) & is_filled[np.minimum(firsts + position, len(cells) - 1)]

    if len(body) and (sizes == len(names) + 1).all() and _are_row_names(column(0).to_pylist(), separator):
        names = ["", *names] if has_text(len(names)).any() else names
    width = max(position for position, name in enumerate(names) if name) + 1
    widest = max(len(names), int(np.median(sizes)) if len(body) else 0)
    ragged = (sizes > widest) | ((sizes < width) & (width > 1))
    for position in range(width, widest):
        ragged |= has_text(position)
    if ragged.any():
        row = body[ragged.argmax()]
        raise _ragged(path, row, lengths[row], width, separator)
    for position in (n for n in range(width) if not names[n] and has_text(n).any()):
        warn(f"Left out column {position + 1} of {path}, which has no name.")
    named = [position for position in range(width) if names[position]]
    frame = pd.DataFrame({n: pd.array(column(n), TEXT) for n in named}, body + 1, copy=False)
    frame.columns = [names[n] for n in named]
    if frame.columns.has_duplicates:
        repeated = listing(frame.columns[frame.columns.duplicated()])
        raise TaskwiseError(f"{path} has more than one column named {repeated}. Rename them.")
    frame = without_totals(path, _without_repeated_headers(path, frame))
    frame.attrs["separator"] = separator
    return frame


def _body(lengths: np.ndarray, filled: np.ndarray, top: int, width: int) -> np.ndarray:
    """The positions of the rows of data. A row of empty cells among them is one too, but a blank line is not.

    With a single column there is no telling the two apart, so both are rows. At the end of a wider table,
    empty rows are a spreadsheet's padding, and a line without separators is a note.
    """
    is_row = (filled > 0) | (lengths > 1) | (width == 1)
    can_end = lengths > 0 if width == 1 else (filled > 0) & (lengths > 1)
    positions = np.arange(top + 1, np.flatnonzero(can_end).max(initial=top) + 1)
    return positions[is_row[positions]]


def _require_names(path: Path, names: list[str], row: int) -> None:
    """Refuse a header that looks like data. Numbers may name columns only if they are whole and rising."""
    numbers = np.array([float(n.replace(",", ".")) for n in names if re.fullmatch(r"-?\d+([.,]\d+)?", n)])
    if (numbers != numbers.round()).any() or (numbers[1:] <= numbers[:-1]).any():
        raise TaskwiseError(
            f"{path} seems to have no header: row {row + 1} holds {listing(names)}. "
            "Add a first row with the names of the columns."
        )


def _are_row_names(cells: list[str], separator: str) -> bool:
    """Whether these are the row names that R's write.table adds. In a CSV they must be 1, 2, 3..."""
    if separator.isspace():
        return len(set(cells)) == len(cells)
    return cells == [str(number + 1) for number in range(len(cells))]


def _ragged(path: Path, row: int, length: int, width: int, separator: str) -> TaskwiseError:
    if separator == " ":
        remedy = "Its cells are separated by spaces, so write NA for an empty one and quote those with spaces"
    elif length < width:
        remedy = "Give it a separator for each empty cell, or remove it"
    else:
        remedy = "Name every column, and put quotes around cells that hold the separator"
    amount = "fewer" if length < width else "more"
    return TaskwiseError(f"Row {row + 1} of {path} has {amount} cells than the header's {width}. {remedy}.")


def _without_repeated_headers(path: Path, frame: pd.DataFrame) -> pd.DataFrame:
    """Drop the headers, with any byte-order marks, that recur where files were joined end to end."""
    if frame.shape[1] < 2:
        return frame
    suspects = frame[frame.iloc[:, -1].str.strip() == frame.columns[-1]]
    keys = list(map(header_key, frame.columns))
    repeats = [row for row, *cells in suspects.itertuples() if list(map(header_key, cells)) == keys]
    if repeats:
        warn(f"Left out rows of {path} that repeat its header: {listing(repeats)}.")
    return frame.drop(index=repeats) if repeats else frame
