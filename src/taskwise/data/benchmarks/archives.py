"""Unpacking zip and tar archives safely."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from taskwise.errors import TaskwiseError

MOST_EXPANSION = 200
"""An archive may unpack to this many times its size, or to 16 MB if that is more."""


def require_archive(path: Path, name: object) -> None:
    """Refuse a file that is no zip or tar archive, and say what it looks like."""
    if not (zipfile.is_zipfile(path) or tarfile.is_tarfile(path)):
        with path.open("rb") as file:
            what = "a web page, perhaps an error or a login," if b"<" in file.read(16) else "something else"
        raise TaskwiseError(f"{name} is {what} and not a zip or tar archive. Get the archive in a browser.")


def unpack(archive: Path, folder: Path) -> None:
    """Write the archive's plain files, and nothing outside the folder. Links are skipped."""
    require_archive(archive, archive)
    room = max(MOST_EXPANSION * archive.stat().st_size, 2**24)
    try:
        for name, size, source in _files(archive):
            target = (folder / name).resolve()
            if not target.is_relative_to(folder.resolve()):
                raise TaskwiseError(f"{archive} would write {name} outside its folder. Do not trust it.")
            room -= size
            if room < 0:
                raise TaskwiseError(
                    f"{archive} unpacks to over {MOST_EXPANSION} times its size. If you trust it, unpack it "
                    "yourself."
                )
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                shutil.copyfileobj(source, file)
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise TaskwiseError(f"{archive} is damaged ({error}). Get it again.") from None


def _files(archive: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as packed:
            for member in packed:
                if member.isfile() and (source := packed.extractfile(member)):
                    yield member.name, member.size, source
        return
    with zipfile.ZipFile(archive) as zipped:
        for entry in zipped.infolist():
            if not entry.is_dir():
                yield entry.filename, entry.file_size, zipped.open(entry)
