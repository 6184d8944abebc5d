"""`example`: writing one job's sample files."""

import io
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeAlias

import pandas as pd
from PIL import Image

from taskwise.errors import TaskwiseError, choose, listing
from taskwise.samples import pictures, tables, tickets
from taskwise.storage import atomic_file

Content: TypeAlias = pd.DataFrame | Image.Image | str

SAMPLES: dict[str, Callable[[], Mapping[str, Content]]] = {
    "countries": tables.countries,
    "shops": tables.shops,
    "visits": tables.visits,
    "sales": tables.sales,
    "trials": tables.trials,
    "tickets": tickets.tickets,
    "photos": pictures.photos,
    "sites": pictures.sites,
}
"""What makes each sample, as its files' contents by their relative paths."""


def example(name: str, out: str | Path = ".") -> list[Path]:
    """Write the small sample files that a page of the manual uses. Nothing is downloaded or overwritten.

    Args:
        name: `shops` (a table of groups), `visits` (several targets), `sales` (time series), `trials` (past
            experiments), `tickets` (texts), `photos` or `sites` (images), which are all made up. `countries`
            is the World Bank's fertility data, and needs the `demo` extra.
        out: The folder to write into.

    Returns:
        The sample's files and folders at the top of `out`.
    """
    contents = choose("example", name, SAMPLES)()
    files = {Path(out, path): _as_bytes(content) for path, content in contents.items()}
    if taken := [path for path in files if path.exists() and not _holds(path, files[path])]:
        raise TaskwiseError(
            f"Other files already have these names, so nothing was written: {listing(taken)}. "
            "Choose another folder with --out."
        )
    for path, content in files.items():
        if not path.exists():
            with atomic_file(path) as partial:
                partial.write_bytes(content)
    return list(dict.fromkeys(Path(out, Path(path).parts[0]) for path in contents))


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def _as_bytes(content: Content) -> bytes:
    if isinstance(content, Image.Image):
        content.save(stream := io.BytesIO(), "png")
        return stream.getvalue()
    return (
        content if isinstance(content, str) else content.to_csv(index=False, lineterminator="\n")
    ).encode()
