"""Write beside the destination, then rename: a kill or a full disk leaves what was there."""

import errno
import glob
import json
import os
import secrets
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from taskwise.errors import TaskwiseError, warn

LOCK = ".lock"
_REMEDIES = {
    errno.ENOSPC: "Free some space or choose another place",
    errno.EDQUOT: "Free some space or choose another place",
    errno.ENOENT: "If its folder was deleted meanwhile, leave it be this time",
}


def _beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{os.getpid()}.partial")


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write this path into an error with a remedy."""
    try:
        yield
    except OSError as error:
        remedy = _REMEDIES.get(error.errno or errno.ENOSPC, "Choose a place that you can write to")
        raise TaskwiseError(
            f"Cannot write {path}: {error.strerror or error}. What was there is unchanged. "
            f"{remedy}, and run again."
        ) from error


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a path to write; it takes the place of `path` once it is whole and on disk."""
    with explained(path):
        partial = _beside(path)
        try:
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield a folder to fill; it becomes `path`, which must be absent or empty, once it is whole."""
    require_free(path)
    with explained(path):
        partial = _beside(path.absolute())
        partial.mkdir()
        try:
            yield partial
            if path.exists():
                (path / LOCK).unlink(missing_ok=True)
                path.rmdir()
            partial.rename(path)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def require_free(path: Path, remedy: str = "Choose another --out, or move it away") -> None:
    """Refuse a folder to write that holds anything already, and advise `remedy`."""
    with explained(path):
        taken = path.exists() and (not path.is_dir() or not all(map(_is_scratch, path.iterdir())))
    if taken:
        raise TaskwiseError(f"{path} already exists, and nothing in it was changed. {remedy}.")


def require_new(file: Path) -> None:
    """Refuse a file to write that exists already."""
    if os.path.lexists(file):
        raise TaskwiseError(
            f"{file} already exists, and was not changed. Choose another --out, or remove it."
        )


def _is_scratch(entry: Path) -> bool:
    return entry.name == LOCK or entry.match(".*.partial")


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Be the only process that writes this folder. The lock dies with the process that holds it."""
    lock = FileLock(folder / LOCK, timeout=0)
    with explained(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise TaskwiseError(
                f"Another process is writing {folder}. Wait for it, or use another --out."
            ) from None
    try:
        for leftover in folder.rglob(".*.partial"):
            leftover.unlink()
        yield
    finally:
        lock.release()


def cache_folder() -> Path:
    """Where decoded images and frozen features are kept. All of it can be deleted at any time."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("TASKWISE_CACHE") or home / "taskwise")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        warn(
            f"Cannot write the cache {folder} ({error.strerror}), so nothing is kept for the next command. "
            "Set TASKWISE_CACHE to a folder that you can write to."
        )
        return Path(_stand_in().name)
    return folder


@cache
def _stand_in() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="taskwise-", ignore_cleanup_errors=True)


@contextmanager
def cache_entry(subject: str, version: str) -> Iterator[Path]:
    """Yield, under a lock, the `.npy` path for this version of a subject. If it is absent, write it.

    Files beside it with the same stem belong to the entry too. Their checksums are recorded, and an entry
    that no longer has them is discarded, as are other versions. A new entry gets a new name, since Windows
    can neither replace nor remove a file that some process has mapped.
    """
    folder = cache_folder()
    record = folder / f"{subject}.sums"
    with explained(folder), FileLock(folder / f"{subject}.lock"):
        stem = _sound_stem(record, f"{subject}-{version}_")
        for entry in folder.glob(f"*{glob.escape(subject)}-*"):
            if entry.stem != stem:
                with suppress(OSError):
                    entry.unlink()
        path = folder / f"{stem or f'{subject}-{version}_{secrets.token_hex(4)}'}.npy"
        yield path
        if stem is None:
            record.write_text(json.dumps({"stem": path.stem, "sums": _checksums(folder, path.stem)}))


def _sound_stem(record: Path, prefix: str) -> str | None:
    """The stem of the recorded entry, if it is of the wanted version and its files are as they were."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        entry = json.loads(record.read_text())
        if entry["stem"].startswith(prefix) and entry["sums"] == _checksums(record.parent, entry["stem"]):
            return entry["stem"]
    return None


def _checksums(folder: Path, stem: str) -> dict[str, int]:
    sums = {}
    for path in folder.glob(f"{glob.escape(stem)}.*"):
        with path.open("rb") as file:
            sums[path.name] = 0
            while block := file.read(2**20):
                sums[path.name] = zlib.crc32(block, sums[path.name])
    return sums
