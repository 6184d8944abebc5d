"""A list of images that have not been decoded yet."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from taskwise.data.images.decode import ImageLike

_SAMPLED = 2048  # at most about this many images are read for a fingerprint


@dataclass(frozen=True, eq=False)
class ImageList:
    """The images `items[rows]`.

    Attributes:
        items: Paths, encoded bytes, PIL images, or an array of pixels that may be memory-mapped.
        rows: The positions in `items` of the images in this list.
        files: The archives that the images are packed in, if any. A cache checks these files for changes.
    """

    items: Any
    rows: np.ndarray
    files: tuple[Path, ...] = ()

    @classmethod
    def of(cls, items: Sequence[ImageLike] | np.ndarray, files: tuple[Path, ...] = ()) -> Self:
        """All of these images, in their order."""
        return cls(items, np.arange(len(items)), files)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: np.ndarray, axis: int = 0) -> "ImageList":
        """The images at these positions, as an array's or a DataFrame's `take` gives them."""
        return ImageList(self.items, self.rows[rows], self.files)

    def item(self, position: int) -> ImageLike:
        """The image at this position, as it was given."""
        return self.items[self.rows[position]]

    def name(self, position: int) -> str:
        """What messages call the image at this position."""
        item = self.item(position)
        return str(item) if isinstance(item, str | Path) else f"image {self.rows[position]}"

    def identity(self) -> tuple[str, str] | None:
        """A cache key for these images, and one for their version. None if they are only in memory."""
        paths = self.files or [self.item(position) for position in range(len(self))]
        if not all(isinstance(path, str | Path) for path in paths):
            return None
        absolute = [Path(path).absolute() for path in paths]  # type: ignore[arg-type]
        which = sorted({str(path.parent) for path in absolute}), self.files and self.rows.tobytes()
        return digest(which), digest([(str(path), *_stamp(path)) for path in absolute])

    def fingerprint(self) -> bytes:
        """A hash of every file's name and size, and of the content of an even sample of the images."""
        total = hashlib.sha256()
        stride = len(self) // _SAMPLED + 1
        for position in range(0, len(self), stride if self.files else 1):
            item = self.item(position)
            if isinstance(item, str | Path):
                path = Path(item)
                total.update(repr((path.name, _stamp(path)[0])).encode())
                if position % stride == 0 and path.is_file():
                    with path.open("rb") as file:
                        total.update(file.read(65536))
            elif position % stride == 0:
                total.update(item.tobytes() if isinstance(item, np.ndarray | Image.Image) else item)
        return total.digest()


def _stamp(path: Path) -> tuple[int, int, int]:
    """A file's size and its times of modification and change, or -1s if it is missing."""
    try:
        status = path.stat()
    except OSError:
        return (-1, -1, -1)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def digest(value: object) -> str:
    """A short hash of the value's `repr`, for naming a cache entry."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:20]
