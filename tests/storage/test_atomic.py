import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from taskwise import TaskwiseError, TaskwiseWarning
from taskwise.storage import atomic
from taskwise.storage.atomic import atomic_file, atomic_folder, cache_entry, exclusive

VALUES = np.arange(1, 1000)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TASKWISE_CACHE", str(tmp_path / "cache"))


def cached(version="1"):
    """The entry's path, its values, and whether they had to be written."""
    with cache_entry("subject", version) as path:
        if absent := not path.exists():
            np.save(path, VALUES)
        return path, np.load(path), absent


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(path.read_bytes()[:4000].ljust(path.stat().st_size, b"\0")),
        lambda path: path.write_bytes(b"cut"),
        lambda path: path.unlink(),
        lambda path: path.with_name("subject.sums").write_text("[1"),
    ],
)
def test_a_damaged_cache_entry_is_rebuilt(damage):
    path = cached()[0]
    assert not cached()[2]
    damage(path)
    _, values, rebuilt = cached()
    assert rebuilt and (values == VALUES).all()
    assert len(list(path.parent.glob("*.npy"))) == 1


def test_a_mapped_file_that_cannot_be_removed_is_not_replaced(monkeypatch):
    def refuse(path, missing_ok=False):
        raise PermissionError("in use")

    old = cached()[0]
    old.write_bytes(b"damaged")
    monkeypatch.setattr(Path, "unlink", refuse)
    assert (cached()[1] == VALUES).all()
    assert old.read_bytes() == b"damaged"


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "cache").write_text("a file in the folder's place")
    with pytest.warns(TaskwiseWarning, match="TASKWISE_CACHE"):
        assert (cached()[1] == VALUES).all()


@pytest.mark.parametrize(
    ("number", "remedy"),
    [(errno.ENOSPC, "Free some space"), (errno.EROFS, "you can write to"), (errno.ENOENT, "was deleted")],
)
def test_the_remedy_fits_the_cause_and_the_old_file_stays(tmp_path, number, remedy):
    (path := tmp_path / "file").write_text("old")
    with pytest.raises(TaskwiseError, match=remedy), atomic_file(path):
        raise OSError(number, "refused")
    assert path.read_text() == "old"


def test_a_folder_that_cannot_be_locked_is_explained(tmp_path, monkeypatch):
    def refuse(lock):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(atomic.FileLock, "acquire", refuse)
    with pytest.raises(TaskwiseError, match="Permission denied"), exclusive(tmp_path):
        pass


STALLING = """
import sys, pathlib
from taskwise.storage import atomic_file, atomic_folder
with atomic_file(pathlib.Path("file")) as file, atomic_folder(pathlib.Path("folder")) as folder:
    file.write_text("half")
    (folder / "support").write_text("half")
    print(flush=True)
    sys.stdin.read()
"""


def write_both(place):
    with atomic_file(place / "file") as file, atomic_folder(place / "folder"):
        file.write_text("whole")


def test_scratch_is_spared_while_its_writer_lives_and_cleared_once_it_is_killed(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", STALLING], cwd=tmp_path, **pipes) as writer:
        writer.stdout.readline()
        scratch = set(tmp_path.rglob("*"))
        write_both(tmp_path)
        with exclusive(tmp_path):
            assert len(list(tmp_path.glob(".*.partial"))) == 2 and scratch < set(tmp_path.rglob("*"))
        writer.kill()
    (tmp_path / atomic.LOCK).unlink(missing_ok=True)
    write_both(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["file", "folder"]


@pytest.mark.parametrize("pid", [4_194_303, os.getpid()], ids=["another", "its own"])
def test_scratch_without_a_lock_is_cleared_whatever_pid_it_names(pid, tmp_path):
    (tmp_path / f".file.{pid}.partial").write_text("half")
    for parent in (tmp_path, tmp_path / "folder"):
        (parent / f".folder.{pid}.partial" / "support").mkdir(parents=True)
    write_both(tmp_path)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["file", "folder"]


def test_two_writers_in_one_process_keep_apart(tmp_path):
    with atomic_file(tmp_path / "file") as first:
        first.write_text("first")
        write_both(tmp_path)
    assert (tmp_path / "file").read_text() == "first"


def test_a_file_system_without_locks_is_still_written_to(tmp_path, monkeypatch):
    def refuse(lock):
        raise NotImplementedError

    monkeypatch.setattr(atomic.FileLock, "acquire", refuse)
    write_both(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["file", "folder"]
