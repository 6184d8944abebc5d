"""Fetching a benchmark from its official address, or from archives that the user has."""

import hashlib
import http.client
import urllib.error
import urllib.request
from collections.abc import Sequence
from pathlib import Path

from taskwise.compute.console import progress
from taskwise.data.benchmarks.archives import require_archive, unpack
from taskwise.data.benchmarks.catalogue import BENCHMARKS, data_folder
from taskwise.errors import TaskwiseError, choose
from taskwise.storage import atomic_folder, require_free


def get(name: str, archives: Sequence[Path] = ()) -> Path:
    """Unpack the benchmark into the data folder, where its name then finds it."""
    official, folder = choose("benchmark", name, BENCHMARKS).archives, data_folder() / name
    require_free(folder, f"To use it, pass the name {name}; to get it again, move it away")
    if not (official or archives):
        raise TaskwiseError(f"{name} has no official address. Pass a copy that you have with --archive FILE.")
    for archive in archives:
        if not archive.is_file():
            raise TaskwiseError(f"{archive} is not a file. Pass the path of a zip or tar archive.")
    files = archives or [download(url, md5, data_folder() / "downloads") for url, md5 in official.items()]
    with atomic_folder(folder) as partial:
        for file in files:
            unpack(file, partial)
    return folder


def download(url: str, md5: str, folder: Path) -> Path:
    """Download a file into the folder and check its MD5. An interrupted download is resumed."""
    path = folder / url.rpartition("/")[2]
    if path.exists():
        return path
    partial = path.with_name(f"{path.name}.part")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _append(url, partial)
    except (OSError, http.client.HTTPException) as error:
        raise TaskwiseError(
            f"Cannot download {url} ({error}). Run again to continue, or pass a copy with --archive FILE."
        ) from None
    try:
        require_archive(partial, f"What {url} sent")
        with partial.open("rb") as file:
            if hashlib.file_digest(file, "md5").hexdigest() != md5:
                raise TaskwiseError(f"What {url} sent does not have the published checksum. Run again.")
    except TaskwiseError:
        partial.unlink()
        raise
    return partial.replace(path)


def _append(url: str, partial: Path) -> None:
    """Fetch the bytes that the partial file lacks, or all of them if the server cannot resume."""
    have = partial.stat().st_size if partial.exists() else 0
    request = urllib.request.Request(url, headers={"Range": f"bytes={have}-"} if have else {})
    try:
        response = urllib.request.urlopen(request, timeout=60)
    except urllib.error.HTTPError as error:
        if error.code == http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # nothing is left to fetch
            return
        raise
    left = int(response.headers.get("Content-Length", 0))
    mode = "ab" if response.status == http.HTTPStatus.PARTIAL_CONTENT else "wb"
    with response, partial.open(mode) as file, progress(partial.stem, max(left, 1)) as advance:
        while block := response.read(2**16):
            left -= file.write(block)
            advance(len(block))
    if left > 0:
        raise ConnectionError("the connection closed early")
