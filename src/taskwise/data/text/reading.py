"""Reading texts from columns of tables, lists of strings, and files with a text on each line."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from taskwise.config import DataConfig
from taskwise.data.arrays.reading import as_labels
from taskwise.data.base import Queries
from taskwise.data.collection import Collection
from taskwise.data.query_files import from_files
from taskwise.data.tables.cells import header_key
from taskwise.data.tables.collect import from_table, require_column
from taskwise.data.tables.files import is_parquet_folder, read_table, read_text
from taskwise.data.tables.frames import is_frame, plain_frame
from taskwise.data.tables.headers import named_columns
from taskwise.data.text.cells import as_sentences
from taskwise.errors import TaskwiseError, listing, warn

_IMAGE_FILE = re.compile(r"\.(png|jpe?g|jfif|gif|bmp|tiff?|webp|avif|hei[cf]|p[bgp]m)$", re.IGNORECASE)
_TABLE_FILE = re.compile(r"\.(csv|tsv|txt|jsonl?|xlsx|parquet)$", re.IGNORECASE)
_PASS_TEXTS = "Pass a table with the text column, or in Python a list of strings"


def holds_texts(inputs: Any) -> bool:
    """Whether these are strings, and not the paths of images."""
    if is_frame(inputs) or not isinstance(inputs, Iterable):
        return False
    first = next((item for item in inputs if not _is_missing(item)), None)
    return isinstance(first, str) and not (_IMAGE_FILE.search(first) or os.path.isfile(first))  # noqa: PTH113


def is_table(given: Any) -> bool:
    """Whether this is a data frame, or the path of a file that may hold a table or lines of text."""
    first = given[0] if isinstance(given, list) and given else given
    return hasattr(given, "columns") or (
        isinstance(first, str | os.PathLike) and bool(_TABLE_FILE.search(str(first)))
    )


def labelled_texts(given: Any, config: DataConfig) -> Collection:
    """Read a table's path, a DataFrame, or `(texts, labels)` where the texts may be a DataFrame too."""
    if not isinstance(given, tuple):
        data = _from_labelled_table(given, config)
    elif len(given) == 3:
        raise TaskwiseError(
            "Texts with tasks go in a DataFrame. Name its columns with text, task and target."
        )
    else:
        texts = unlabelled_texts(given[0], config).inputs
        data = Collection("text", texts, as_labels(given[1], len(texts)))
    if data.labels.dtype.kind == "f" and (data.labels % 1).any():
        raise TaskwiseError(
            "These labels are numbers with fractions, and texts alone are sorted into classes. Give each "
            "text a class. Numbers are predicted within tasks: taskwise fit TABLE --task COL --text COL ..."
        )
    _warn_of_contradictions(data)
    return data


def unlabelled_texts(given: Any, config: DataConfig) -> Queries:
    """Read a list of strings, a DataFrame, or one or more files. A string by itself is a file's path."""
    if isinstance(given, str | os.PathLike):
        given = [Path(given)]
    if isinstance(given, list) and given and all(isinstance(item, os.PathLike) for item in given):
        return _from_files([Path(item).expanduser() for item in given], config)
    if is_frame(given):
        return _from_tables(given, config)
    cells = list(given) if isinstance(given, Iterable) else [given]
    if any(not _is_missing(cell) for cell in cells) and not any(isinstance(cell, str) for cell in cells):
        raise TaskwiseError(
            f"This model takes text, and got {type(cells[0]).__name__} inputs. {_PASS_TEXTS}."
        )
    if cells and all(map(_names_a_file, cells)):
        raise TaskwiseError(
            f"This model takes text, and these strings name files: {listing(cells, 3)}. {_PASS_TEXTS}. "
            "Several tables go in a list of pathlib.Path."
        )
    texts = as_sentences(cells)
    shown = [cell if isinstance(cell, str) else text for cell, text in zip(cells, texts, strict=True)]
    return Queries(pd.Series(texts, dtype=object), None, pd.DataFrame({"text": shown}, dtype=object))


def _is_missing(cell: object) -> bool:
    return pd.api.types.is_scalar(cell) and pd.isna(cell)


def _names_a_file(cell: object) -> bool:
    if not isinstance(cell, str) or not (_IMAGE_FILE.search(cell) or _TABLE_FILE.search(cell)):
        return False
    return os.path.isfile(cell)  # noqa: PTH113  (Path.is_file raises on a very long text)


def _from_labelled_table(given: Path | pd.DataFrame, config: DataConfig) -> Collection:
    origin = str(given) if isinstance(given, Path) else None
    expected = [*config.text, *named_columns(config)]
    frame = read_table(given, expected) if isinstance(given, Path) else plain_frame(given, expected)
    if config.target is None:
        raise TaskwiseError(
            f"Name the column of labels with --target. The table's columns are: {listing(frame.columns, 30)}."
        )
    if header_key(config.target) in map(header_key, config.text):
        raise TaskwiseError(
            f"--text and --target are both {config.target!r}. They must be different columns."
        )
    columns = dict.fromkeys(require_column(frame, name) for name in (*config.text, config.target))
    classes = config.model_copy(update={"problem": "classification", "task": None, "order": None, "drop": []})
    table = from_table(frame[list(columns)], classes, origin, training=False)
    return replace(table, kind="text", inputs=_joined_columns(table.inputs, config), tasks=None)


def _joined_columns(frame: pd.DataFrame, config: DataConfig) -> pd.Series:
    """Join the text columns, such as a subject and a body, as the lines of one text for each row."""
    columns = [as_sentences(frame[require_column(frame, name)]) for name in config.text]
    texts = ["\n".join(filter(None, lines)) for lines in zip(*columns, strict=True)]
    return pd.Series(texts, frame.index, dtype=object)


def _from_files(paths: list[Path], config: DataConfig) -> Queries:
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110
            raise TaskwiseError(f"There is no file {str(path)[:80]!r}. {_PASS_TEXTS}.")
        if (path.is_dir() and not is_parquet_folder(path)) or _IMAGE_FILE.search(path.name):
            raise TaskwiseError(f"This model takes text, and {path} is not a table. {_PASS_TEXTS}.")
    lines = [_lines(path, config) for path in paths]
    if all(lines):
        return unlabelled_texts(pd.DataFrame({config.text[0]: np.concatenate(lines)}), config)
    return _from_tables(paths, config)


def _from_tables(given: Any, config: DataConfig) -> Queries:
    table = from_files(given, config, config.text)
    return Queries(_joined_columns(table.inputs, config), None, table.shown)


def _lines(path: Path, config: DataConfig) -> list[str]:
    """The texts of a `.txt` file with one on each line, or an empty list if the file is a table."""
    if path.suffix.lower() != ".txt" or len(config.text) > 1:
        return []
    lines = re.split(r"\r\n?|\n", read_text(path, path.read_bytes()).rstrip())
    if lines == [""]:
        raise TaskwiseError(f"{path} is empty. Write a text on each line.")
    header = [header_key(cell.strip('"')) for cell in re.split("[,;\t|]", lines[0])]
    if header_key(config.text[0]) not in header:
        return lines
    return lines[1:] if len(header) == 1 else []


def _warn_of_contradictions(data: Collection) -> None:
    pairs = pd.DataFrame({"text": data.inputs.to_numpy(), "label": data.labels}, dtype=object)
    pairs = pairs[pairs["text"] != ""].drop_duplicates()
    twice = pairs[pairs["text"].duplicated(keep=False)].groupby("text", sort=False)["label"]
    if named := [f"{text[:60]!r} ({listing(labels)})" for text, labels in twice]:
        warn(
            f"Some texts stand under more than one label: {listing(named, 3)}. "
            "In a support they count for each, and elsewhere for the first."
        )
