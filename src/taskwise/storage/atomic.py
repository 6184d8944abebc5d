"""Atomic writes, locks and the cache.

Everything is written beside its destination and then renamed, so a kill or a full disk leaves what was there.
"""

import errno
import glob
import json
import os
import secrets
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from taskwise.errors import TaskwiseError, warn

LOCK = ".lock"
_NO_LOCK = (OSError, NotImplementedError)  # how filelock says that a lock is taken, or is not supported
_REMEDIES = {
    errno.ENOSPC: "Free some space or choose another place",
    errno.EDQUOT: "Free some space or choose another place",
    errno.ENOENT: "If its folder was deleted meanwhile, leave it be this time",
}


@contextmanager
def _scratch_beside(path: Path) -> Iterator[Path]:
    """Yield a new hidden name beside `path`, and remove whatever has that name afterwards.

    The writer holds a lock meanwhile, which the system frees if it is killed. So a later writer can tell
    abandoned scratch from scratch in use, which a process id cannot: a restarted container reuses it.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    _clear_abandoned(path.parent.glob(f".{glob.escape(path.name)}.*.partial"))
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    lock = _lock_of(scratch)
    with suppress(*_NO_LOCK):  # a file system without locks can still be written to
        lock.acquire()
    try:
        yield scratch
    finally:
        _discard(scratch, lock)


def _lock_of(scratch: Path) -> BaseFileLock:
    return FileLock(f"{scratch}{LOCK}", timeout=0)


def _clear_abandoned(scratches: Iterable[Path]) -> None:
    """Remove those scratch files and folders whose writer is dead."""
    for scratch in list(scratches):
        with suppress(*_NO_LOCK):
            (lock := _lock_of(scratch)).acquire()
            _discard(scratch, lock)


def _discard(scratch: Path, lock: BaseFileLock) -> None:
    """Remove a scratch file or folder, and then its lock. What resists is left for the next writer."""
    shutil.rmtree(scratch, ignore_errors=True)
    with suppress(OSError):
        scratch.unlink()
    lock.release()
    with suppress(OSError):
        Path(lock.lock_file).unlink()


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
    with explained(path), _scratch_beside(path) as partial:
        partial.touch()  # from here on, a kill leaves something that the next writer finds
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield a folder to fill; it becomes `path`, which must be absent or empty, once it is whole."""
    require_free(path)
    with explained(path), _scratch_beside(path.absolute()) as partial:
        partial.mkdir()
        yield partial
        if path.exists():
            _clear_abandoned(path.glob(".*.partial"))
            (path / LOCK).unlink(missing_ok=True)
            path.rmdir()
        partial.rename(path)


def require_free(path: Path, remedy: str = "Choose another --out, or move it away") -> None:
    """Refuse to write a folder that already holds anything but locks and scratch, and advise `remedy`."""
    with explained(path):
        taken = path.exists() and (not path.is_dir() or not all(map(_is_scratch, path.iterdir())))
    if taken:
        raise TaskwiseError(f"{path} already exists, and nothing in it was changed. {remedy}.")


def require_new(file: Path, flag: str = "--out") -> None:
    """Refuse to write a file that already exists, and was named with this flag."""
    if os.path.lexists(file):
        raise TaskwiseError(
            f"{file} already exists, and was not changed. Choose another {flag}, or remove it."
        )


def _is_scratch(entry: Path) -> bool:
    return entry.name == LOCK or entry.match(".*.partial") or entry.match(f".*.partial{LOCK}")


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Lock a folder against other writers. The system frees the lock if this process dies."""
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
        _clear_abandoned(folder.rglob(".*.partial"))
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
        return Path(_temporary_cache().name)
    return folder


@cache
def _temporary_cache() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="taskwise-", ignore_cleanup_errors=True)


@contextmanager
def cache_entry(subject: str, version: str) -> Iterator[Path]:
    """Yield, under a lock, the `.npy` path for this version of a subject. The caller writes it if absent.

    Files beside it with the same stem belong to the entry too. Their checksums are recorded, and an entry
    that no longer has them is discarded, as are other versions. A new entry gets a new name, since Windows
    can neither replace nor remove a file that some process has mapped.
    """
    folder = cache_folder()
    record = folder / f"{subject}.sums"
    with explained(folder), FileLock(folder / f"{subject}.lock"):
        stem = _intact_stem(record, f"{subject}-{version}_")
        for entry in folder.glob(f"*{glob.escape(subject)}-*"):
            if entry.stem != stem:
                with suppress(OSError):
                    entry.unlink()
        path = folder / f"{stem or f'{subject}-{version}_{secrets.token_hex(4)}'}.npy"
        yield path
        if stem is None:
            record.write_text(json.dumps({"stem": path.stem, "sums": _checksums(folder, path.stem)}))


def _intact_stem(record: Path, prefix: str) -> str | None:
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
