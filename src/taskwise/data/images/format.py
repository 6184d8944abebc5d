"""Images as an encoder gets them, through a cache of decoded pixels."""

import json
import os
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from taskwise.console import progress
from taskwise.data.images.decode import Unreadable, pixels
from taskwise.data.images.lists import ImageList, digest
from taskwise.storage.atomic import atomic_file, cache_entry

_WORTH_CACHING = 200  # fewer images are decoded again each time


class ImageFormat(BaseModel, frozen=True):
    kind: Literal["images"] = "images"
    size: int
    channels: int
    centre_crop: float = 1.0
    trim: bool = False
    mean: list[float]
    std: list[float]

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.channels, self.size, self.size)

    def encode(self, images: ImageList) -> tuple[np.ndarray, dict[int, str]]:
        """(n, size, size, channels) uint8 pixels, and why each unreadable image is so.

        Files are decoded once, into a memory-mapped cache that is made anew when any of them changes.
        """
        shape = (len(images), self.size, self.size, self.channels)
        identity = images.identity() if len(images) >= _WORTH_CACHING else None
        if identity is None:
            decoded = np.zeros(shape, np.uint8)
            return decoded, self._decode(images, decoded)
        which, version = identity
        with cache_entry(digest((which, shape, self.centre_crop, self.trim)), version) as path:
            notes = path.with_suffix(".json")
            if not (path.exists() and notes.exists()):
                with atomic_file(path) as partial:
                    problems = self._decode(images, _allocated(partial, shape))
                with atomic_file(notes) as partial:
                    partial.write_text(json.dumps(problems))
            problems = {int(row): cause for row, cause in json.loads(notes.read_text()).items()}
            return np.load(path, mmap_mode="r"), problems

    def _decode(self, images: ImageList, into: np.ndarray) -> dict[int, str]:
        problems = {}
        with progress("Decoding images", len(images)) as advance:
            for row in range(len(images)):
                try:
                    into[row] = pixels(
                        images.item(row), self.size, self.channels, self.centre_crop, self.trim
                    )
                except Unreadable as error:
                    problems[row] = str(error)
                advance()
        return problems

    def tensor(self, rows: Tensor) -> Tensor:
        return self.normalised(self.scaled(rows))

    def scaled(self, rows: Tensor) -> Tensor:
        """(n, channels, size, size) on the 0-1 scale, and channels-last in memory."""
        return rows.permute(0, 3, 1, 2).float() / 255

    def normalised(self, images: Tensor) -> Tensor:
        mean, std = (torch.tensor(v, device=images.device)[:, None, None] for v in (self.mean, self.std))
        return (images - mean) / std


def _allocated(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """A mapped array whose blocks are reserved, so that a full disk is an error now and not a crash later."""
    array = np.lib.format.open_memmap(path, "w+", np.uint8, shape)
    if hasattr(os, "posix_fallocate"):
        with path.open("rb+") as file:
            os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
    return array
