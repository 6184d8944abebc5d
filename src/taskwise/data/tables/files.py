"""From a CSV, xlsx or Parquet file to a DataFrame. A text file's cells stay text, exactly as typed."""

import codecs
import csv
import io
import zipfile
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from taskwise.errors import TaskwiseError, listing, warn

_SEPARATORS = ",;\t|"
_TOTALS = ("total", "totals", "grand total", "sum", "average", "mean")
_HEAD = 200  # lines that the layout is read from
_MOST_XLSX_BYTES = 2**31


def read_table(path: Path) -> pd.DataFrame:
    """The index holds each row's line in the file, and `attrs["separator"]` a text file's separator."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise TaskwiseError(f"Cannot read {path}: {error.strerror}.") from None
    if content.startswith(b"PAR1"):
        frame = _read_parquet(path)
    elif content.startswith(b"PK\x03\x04"):
        frame = _read_xlsx(path)
    elif content.startswith(b"\xd0\xcf\x11\xe0"):
        raise TaskwiseError(f"{path} is in Excel's old .xls format. Save it as .xlsx or CSV.")
    else:
        frame = _read_text(path, _decoded(path, content))
    if frame.empty:
        raise TaskwiseError(f"{path} has no rows below its header. Check that it is the right file.")
    return frame


def _decoded(path: Path, content: bytes) -> str:
    head = content[:4096]
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif head.count(0) > len(head) // 4:
        encodings = ["utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"]
    else:
        encodings = ["utf-8-sig", "cp1252"]
    for encoding in encodings:
        try:
            text = content.decode(encoding).rstrip("\x1a\x00")
        except UnicodeDecodeError:
            continue
        if "\x00" not in text:
            return text
    raise TaskwiseError(f"{path} is not a table that taskwise can read. Save it as CSV, xlsx or Parquet.")


def _read_text(path: Path, text: str) -> pd.DataFrame:
    lines = list(islice(io.StringIO(text[:2_000_000], newline=None), _HEAD))
    try:
        heads = {mark: list(csv.reader(lines, delimiter=mark, skipinitialspace=True)) for mark in _SEPARATORS}
        separator = max(_SEPARATORS, key=lambda mark: _regularity(heads[mark]))
        width = max((len(row) for row in heads[separator]), default=0)
        if not text.strip():
            raise TaskwiseError(f"{path} is empty.")
        cells = _split(text.encode(), separator, width)
    except (csv.Error, pd.errors.ParserError) as error:
        cause = str(error).rpartition("error: ")[2].strip()
        raise TaskwiseError(
            f"Cannot read {path}: {cause}. Check that line's quotes and separators."
        ) from None
    frame = _below_header(path, cells)
    frame.attrs["separator"] = separator
    return frame


def _split(content: bytes, separator: str, width: int) -> pd.DataFrame:
    """Arrow is several times as fast as pandas, which is kept for its way with quotes and short lines."""
    if b'"' not in content:
        names = [str(number) for number in range(width)]
        with suppress(pa.ArrowInvalid):
            table = pyarrow.csv.read_csv(
                pa.BufferReader(content),
                pyarrow.csv.ReadOptions(column_names=names),
                pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
            )
            return pd.DataFrame({n: table[n].to_pandas().str.lstrip(" ") for n in range(width)})
    return pd.read_csv(
        io.BytesIO(content),
        sep=separator,
        names=range(width),
        dtype=str,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        index_col=False,
    )


def _regularity(rows: list[list[str]]) -> tuple[int, int]:
    """How many lines split into the same number of cells, and that number."""
    counts = Counter(len(row) for row in rows if len(row) > 1)
    return max(((lines, width) for width, lines in counts.items()), default=(0, 0))


def _read_xlsx(path: Path) -> pd.DataFrame:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _MOST_XLSX_BYTES:
                raise ValueError("it unpacks to more than 2 GB")
        sheets = pd.read_excel(path, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    except Exception as error:  # openpyxl raises whatever its XML or zip layer does
        raise TaskwiseError(f"Cannot read {path} as a workbook ({error}). Save it as CSV.") from None
    name = max(sheets, key=lambda name: sheets[name].size)
    if sum(not sheet.empty for sheet in sheets.values()) > 1:
        warn(f"{path} has several sheets; reading the largest, {name!r}.")
    frame = _below_header(path, sheets[name].astype(str).fillna(""))
    frame.attrs["separator"] = "cells"
    return frame


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        frame = pd.read_parquet(path)
    except (OSError, ValueError) as error:
        raise TaskwiseError(f"Cannot read {path} as Parquet ({error}). Save it again.") from None
    return frame.reset_index(drop=not any(frame.index.names))


def _without_total(path: Path, body: pd.DataFrame) -> pd.DataFrame:
    """A word such as Total marks a summary only in the last row, and if no other row has it there."""
    if len(body) < 2:
        return body
    for _, column in body.items():
        word = column.iloc[-1]
        if word.strip(" :").lower() in _TOTALS and (column == word).sum() == 1:
            warn(
                f"Left out line {body.index[-1]} of {path}, which says {word!r} and so looks like a summary."
            )
            return body.iloc[:-1]
    return body


def _below_header(path: Path, cells: pd.DataFrame) -> pd.DataFrame:
    """Drop title rows, empty rows and columns, and repeats of the header; name the columns."""
    cells = cells.set_axis(cells.index + 1)
    filled = cells.apply(lambda column: column.str.strip() != "")
    counts = filled.sum(axis=1).mask(cells.iloc[:, 0].str.fullmatch(r"```\w*"), 0)  # pasted from a chat
    cells, filled, counts = cells[counts > 0], filled[counts > 0], counts[counts > 0]
    if cells.empty:
        raise TaskwiseError(f"{path} is empty.")
    # The header is the first line that is about as full as most: a title or a note fills a cell or two.
    usual = int(counts.iloc[:_HEAD].median() + 0.5)
    line = counts.index[(counts >= usual - (usual > 3)).argmax()]
    names = cells.loc[line].str.strip()
    body = cells.loc[line + 1 :]
    body = _without_total(path, body[~(body == cells.loc[line]).all(axis=1)])
    for column in names.index[names == ""]:
        lines = body.index[filled.loc[body.index, column]]
        if len(lines) and column > names.index[names != ""].max():
            raise TaskwiseError(
                f"Line {lines[0]} of {path} has more cells than the header on line {line}. "
                "Name that column, or put quotes around cells that hold the separator."
            )
        if len(lines):
            warn(f"Left out column {column + 1} of {path}, which has no name.")
    repeated = names[(names != "") & names.duplicated()]
    if len(repeated):
        raise TaskwiseError(f"{path} has more than one column named {listing(repeated)}. Rename them.")
    return body.loc[:, names != ""].set_axis(list(names[names != ""]), axis=1)
