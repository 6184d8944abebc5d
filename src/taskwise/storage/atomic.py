"""Write beside the destination, then rename: a kill or a full disk leaves what was there."""

import glob
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from taskwise.errors import TaskwiseError

LOCK = ".lock"


def _beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{os.getpid()}.partial")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TaskwiseError(
            f"Cannot write {path}: {error.strerror or error}. What was there is unchanged. "
            "Free some space or choose another place, and run again."
        ) from error


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a path to write; it takes the place of `path` once it is whole and on disk."""
    with _explained(path):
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
    with _explained(path):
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
    if path.exists() and (not path.is_dir() or any(not _is_scratch(entry) for entry in path.iterdir())):
        raise TaskwiseError(f"{path} already exists, and nothing in it was changed. {remedy}.")


def require_new(file: Path) -> None:
    if file.exists():
        raise TaskwiseError(
            f"{file} already exists, and was not changed. Choose another --out, or remove it."
        )


def _is_scratch(entry: Path) -> bool:
    return entry.name == LOCK or entry.match(".*.partial")


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Be the only process that writes this folder. The lock dies with the process that holds it."""
    lock = FileLock(folder / LOCK, timeout=0)
    try:
        with _explained(folder):
            folder.mkdir(parents=True, exist_ok=True)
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
    with _explained(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def cache_entry(subject: str, version: str) -> Iterator[Path]:
    """Yield the `.npy` path for this version of a subject, under a lock. Other versions are removed."""
    folder = cache_folder()
    with FileLock(folder / f"{subject}.lock"):
        for entry in folder.glob(f"*{glob.escape(subject)}-*"):
            if not entry.name.startswith(f"{subject}-{version}."):
                entry.unlink(missing_ok=True)
        yield folder / f"{subject}-{version}.npy"
