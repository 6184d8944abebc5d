"""Reading a table's file into a DataFrame. Except in Parquet, every cell stays text for `cells` to read."""

import bz2
import gzip
import io
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Collection
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import chardet
import pandas as pd
import pyarrow as pa

from taskwise.data.tables.cells import TEXT, as_strings
from taskwise.data.tables.delimited import split_rows
from taskwise.data.tables.frames import plain_frame
from taskwise.data.tables.layout import below_header, find_header, packed
from taskwise.data.tables.parquet import folder_columns, require_one_table
from taskwise.errors import TaskwiseError, listing, warn

MOST_UNPACKED_BYTES = 2**31
_CHUNK = 2**24
_ASCII = bytes(range(128)).decode()


def is_parquet_folder(path: Path) -> bool:
    """Whether this is one table in many Parquet files, which may lie in subfolders such as `year=2024`."""
    return any(path.glob("*.parquet")) or any(path.glob("*=*/**/*.parquet"))


def read_table(path: Path, expected: Collection[str] = ()) -> pd.DataFrame:
    """Read delimited text, JSON records, a workbook or Parquet, any of which may be compressed.

    The index numbers the rows as a spreadsheet would, and `attrs["separator"]` is the delimiter.

    Args:
        path: The file, or a folder of Parquet files.
        expected: Columns that the caller will look for. They tell the header from a title above it.
    """
    content = b"" if (is_folder := is_parquet_folder(path)) else _read_bytes(path)
    if is_folder:
        require_one_table(path)
    if is_folder or (content.startswith(b"PAR1") and content.endswith(b"PAR1")):
        frame = _read_parquet(path, path if is_folder else io.BytesIO(content))
    elif content.startswith(b"PK\x03\x04"):
        frame = _read_workbook(path, content, expected)
    elif content.startswith(b"\xd0\xcf\x11\xe0"):
        raise TaskwiseError(f"{path} is in Excel's old .xls format. Save it as .xlsx or CSV.")
    elif {".json", ".jsonl", ".ndjson"} & set(map(str.lower, path.suffixes[-2:])):
        frame = _read_records(path, _without_fence(read_text(path, content)))
    else:
        rows, separator = split_rows(path, _without_fence(read_text(path, content)), expected)
        frame = below_header(path, rows, separator, expected)
    if frame.shape == (0, 0):
        raise TaskwiseError(f"{path} is empty.")
    if frame.empty:
        raise TaskwiseError(
            f"{path} has no rows below its header ({listing(frame.columns)[:80]}). Check the file."
        )
    return plain_frame(frame)


def read_text(path: Path, content: bytes) -> str:
    """A file's bytes as text. Outside Unicode the encoding is chardet's guess, which a warning shows."""
    era, everything = chardet.EncodingEra.MODERN_WEB, len(content) + 1
    detected = chardet.detect(content, encoding_era=era, max_bytes=everything, prefer_superset=True)
    encoding = detected["encoding"] or "utf-8"  # chardet takes a header that starts with BMI for a bitmap
    try:
        text = content.decode(encoding).rstrip("\x1a\x00")
    except UnicodeError as error:
        raise TaskwiseError(
            f"{path} is damaged or is not text ({detected['mime_type']}; {error}). "
            "Save it as CSV in UTF-8, as xlsx or as Parquet."
        ) from None
    if "\x00" in text:
        line = text.count("\n", 0, text.index("\x00")) + 1
        raise TaskwiseError(f"{path} is damaged or is not text: line {line} has a NUL byte. Save it again.")
    if not (text.isascii() or encoding.lower().startswith("utf")):
        first = len(text) - len(text.lstrip(_ASCII))
        warn(
            f"{path} is not valid UTF-8, so it was read in the encoding {encoding}, which gives "
            f"{text[max(first - 10, 0) : first + 15]!r}. "
            "If that is garbled, save the file as UTF-8 and mend any damaged character."
        )
    return text


def _without_fence(text: str) -> str:
    """Text that was copied from a chat or a README may come between two lines of backticks."""
    return re.sub(r"```\w*", "", text.rstrip().removesuffix("```"), count=1) if text[:3] == "```" else text


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX") and name[-1:] != "/"]
        if len(names) != 1:
            raise ValueError(f"it holds {len(names)} files and not one table, so unpack it first")
        return archive.open(names[0])


_UNPACKERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}


def _read_bytes(path: Path) -> bytes:
    unpack = _UNPACKERS.get(path.suffix.lower())
    try:
        if unpack is None:
            return path.read_bytes()
        with unpack(path) as file:
            chunks = list(islice(iter(partial(file.read, _CHUNK), b""), MOST_UNPACKED_BYTES // _CHUNK))
            if file.read(1):
                raise ValueError("it unpacks to more than 2 GB, so unpack it first")
        return b"".join(chunks)
    except (
        OSError,
        EOFError,
        ValueError,
        RuntimeError,
        lzma.LZMAError,
        zlib.error,
        zipfile.BadZipFile,
    ) as error:
        raise TaskwiseError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


def _read_records(path: Path, text: str) -> pd.DataFrame:
    """JSON Lines, or one JSON array. Numbers stay as they are spelled, as in a CSV file."""
    parse = partial(json.loads, parse_float=str, parse_int=str, parse_constant=str)
    is_array, number, records = text.lstrip().startswith("["), 1, {}
    try:
        for number, item in enumerate(parse(text) if is_array else re.split(r"\r\n?|\n", text), 1):
            if is_array or item.strip():
                records[number] = item if is_array else parse(item)
                if not isinstance(records[number], dict):
                    raise ValueError("it is not an object")
        frame = pd.DataFrame(list(records.values()), list(records), dtype=object)
        frame = pd.DataFrame(
            {name: as_strings(cells).fillna("") for name, cells in frame.items()}, frame.index
        )
    except (ValueError, RecursionError) as error:
        raise TaskwiseError(
            f"Cannot read record {number} of {path} as JSON ({error}). Write one object on each line."
        ) from None
    frame.attrs["separator"] = "cells"
    return frame


def _read_workbook(path: Path, content: bytes, expected: Collection[str]) -> pd.DataFrame:
    try:
        with zipfile.ZipFile(book := io.BytesIO(content)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MOST_UNPACKED_BYTES:
                raise ValueError("it unpacks to more than 2 GB")
        cells = pd.read_excel(book, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
        sheets = {name: sheet.astype(TEXT).fillna("").to_numpy().tolist() for name, sheet in cells.items()}
        name = max(sheets, key=lambda name: (find_header(sheets[name], expected).matches, cells[name].size))
    except Exception as error:  # openpyxl raises whatever its XML or zip layer does
        raise TaskwiseError(f"Cannot read {path} as an xlsx workbook ({error}). Save it as CSV.") from None
    if sum(map(bool, sheets.values())) > 1:
        warn(f"{path} has several sheets, and only {name!r} was read.")
    return below_header(path, packed(sheets[name]), "cells", expected)


def _read_parquet(path: Path, source: Path | IO[bytes]) -> pd.DataFrame:
    import pyarrow.dataset  # which most commands do not need

    try:
        folders = folder_columns(source) if isinstance(source, Path) else pa.schema([])
        frame = pd.read_parquet(source, partitioning=pyarrow.dataset.partitioning(folders, flavor="hive"))
        return frame.reset_index(drop=not any(frame.index.names) or frame.index.name in frame.columns)
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
        raise TaskwiseError(f"Cannot read {path} as Parquet ({error}). Save it again.") from None
