"""Using a Dask scheduler for the length of one command, and writing a lazy table of answers."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dask.dataframe as dd
from distributed import Client, KilledWorker

from taskwise.errors import TaskwiseError
from taskwise.storage import atomic_folder

_SECONDS = 10  # to wait for the scheduler, and then for its first worker


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Compute on the scheduler at this address. Without one, Dask works in this process."""
    if address is None:
        yield
        return
    try:
        client = Client(address, timeout=_SECONDS)
    except (OSError, ValueError) as error:
        raise TaskwiseError(
            f"No Dask scheduler answers at {address} ({error}). Give the address that `dask scheduler` "
            "prints, or leave out --scheduler to work in this process."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, _SECONDS)
        except TimeoutError:
            raise TaskwiseError(f"The scheduler has no workers. Start some: dask worker {address}") from None
        try:
            yield
        except KilledWorker as error:
            raise TaskwiseError(
                f"{error.allowed_failures + 1} workers died on one partition, likely for lack of memory. "
                "Give them more, or split the Parquet files into smaller ones."
            ) from error


def write_parquet(table: dd.DataFrame, folder: Path) -> None:
    """Have the workers write a new folder with a file for each partition, whole or not at all."""
    digits = len(str(table.npartitions))  # so that the names sort as the partitions do
    with atomic_folder(folder) as partial:
        table.to_parquet(partial, write_index=False, name_function=lambda n: f"part.{n:0{digits}}.parquet")
