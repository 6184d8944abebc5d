"""Moving the rows of a Dask frame between partitions: together by task, and back to where they were."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd

from taskwise.data.tables.cells import MISSING
from taskwise.data.tables.files import is_parquet_folder, read_table
from taskwise.data.tables.frames import is_frame, plain_frame
from taskwise.data.tables.headers import Headers
from taskwise.data.tables.parquet import folder_columns, require_one_table
from taskwise.data.task_keys import TaskKeys
from taskwise.errors import TaskwiseError, listing

PLACE, INDEX, HASH = "__taskwise_place", "__taskwise_index", "__taskwise_hash"
"""Columns that travel with a row: where it stood, its index, and the hash of its task's key."""

_PARTITION = 2**40  # a row's place is this times the number of its partition, plus its position in it
_HASHES = 2**62


def as_dask(given: Any, expected: Sequence[str] = ()) -> dd.DataFrame:
    """Open a Dask frame, Parquet, or any table that fits in memory.

    Args:
        given: A frame or a path.
        expected: Columns that the caller will look for. An index by such a name becomes one.
    """
    if isinstance(given, str | os.PathLike):
        path = Path(given).expanduser().absolute()  # the workers may have another working folder
        if not (is_parquet_folder(path) or (path.suffix == ".parquet" and path.is_file())):
            return as_dask(read_table(path, expected), expected)
        require_one_table(path)
        given = dd.read_parquet(
            path, dataset={"partitioning": {"flavor": "hive", "schema": folder_columns(path)}}
        )
    if isinstance(given, dd.DataFrame):
        is_indexed = len(plain_frame(given._meta, expected).columns) > len(given.columns)
        return given.reset_index() if is_indexed else given
    if not is_frame(given):
        raise TaskwiseError(
            f"Cannot partition a {type(given).__name__}. Pass a Dask frame, or Parquet files."
        )
    return dd.from_pandas(plain_frame(given, expected), chunksize=500_000, sort=False)


def task_hashes(frame: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """Hash each row's task, alike for every spelling and type of its id, and on every machine."""
    headers, keys = Headers(frame), {}
    for column in columns:
        codes, distinct = pd.factorize(frame[headers.require(column)], use_na_sentinel=False)
        spelled = TaskKeys.of(pd.DataFrame({column: np.asarray(distinct, object)})).fillna("")
        # Whether `NA` is a task depends on the other ids at hand, so all such words go to one place.
        spelled = spelled.mask(spelled.str.lower().str.replace("//", "/").isin(MISSING), "")
        keys[column] = pd.util.hash_array(spelled.to_numpy(object))[codes]
    return (pd.util.hash_pandas_object(pd.DataFrame(keys), index=False).to_numpy() % _HASHES).astype(np.int64)


def by_task(frame: dd.DataFrame, columns: Sequence[str], count: int, noun: str) -> dd.DataFrame:
    """Shuffle the rows into so many partitions of whole tasks, which are the same for every frame.

    The result is indexed by `HASH`, and has the columns `PLACE` and `INDEX`.
    """
    if absent := [name for name in columns if Headers(frame._meta).find(name) is None]:
        raise TaskwiseError(
            f"Rows are shared out by their task, and the {noun} lack the column {listing(absent)}. Add it. "
            f"They have: {listing(frame.columns, 10)}."
        )
    meta = frame._meta.assign(**{INDEX: frame._meta.index, PLACE: 0, HASH: 0}).reset_index(drop=True)
    tagged = frame.map_partitions(_tagged, columns, meta=meta, clear_divisions=True)
    return tagged.set_index(HASH, divisions=[_HASHES * n // count for n in range(count + 1)])


def in_batches(partition: pd.DataFrame, count: int) -> Iterator[pd.DataFrame]:
    """Split a partition of `by_task` into so many of whole tasks, with their rows' own order and index."""
    batches = partition.index.to_numpy() % count
    for number in range(count):
        yield partition[batches == number].sort_values(PLACE).set_index(INDEX).rename_axis(None)


def as_before(shuffled: dd.DataFrame, original: dd.DataFrame) -> dd.DataFrame:
    """Give rows that have a `PLACE` and an `INDEX` the partitions, order and index of the `original`."""
    placed = shuffled.set_index(PLACE, divisions=[n * _PARTITION for n in range(original.npartitions + 1)])
    name = original._meta.index.name
    return placed.map_partitions(_indexed, name, meta=_indexed(placed._meta, name), clear_divisions=True)


def _tagged(part: pd.DataFrame, columns: Sequence[str], partition_info: Any = None) -> pd.DataFrame:
    places = partition_info["number"] * _PARTITION + np.arange(len(part))
    tags = {INDEX: part.index, PLACE: places, HASH: task_hashes(part, columns)}
    return part.assign(**tags).reset_index(drop=True)


def _indexed(part: pd.DataFrame, name: object) -> pd.DataFrame:
    return part.set_index(INDEX).rename_axis([name])
