"""The input format for images, which keeps decoded pixels in a cache."""

import json
import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor

from taskwise.compute.console import progress
from taskwise.compute.devices import upload
from taskwise.compute.prefetching import prefetched
from taskwise.compute.randomness import Keys
from taskwise.config import DataConfig
from taskwise.data.arrays.datasets import without_labels
from taskwise.data.base import Encoded, Format, GraphInput, Queries
from taskwise.data.collection import Collection
from taskwise.data.comparable import Comparable
from taskwise.data.images.augment import augment
from taskwise.data.images.decode import ImageLike, Unreadable, description, pixels
from taskwise.data.images.depth import ValueRange
from taskwise.data.images.duplicates import THUMBNAIL, compared
from taskwise.data.images.folders import passed_over
from taskwise.data.images.framing import Framing, Interpolation
from taskwise.data.images.lists import ImageList, digest
from taskwise.data.images.reading import from_path, from_tuple, unlabelled_images
from taskwise.data.images.survey import shared_range
from taskwise.data.tables.files import is_parquet_folder
from taskwise.errors import TaskwiseError, listing
from taskwise.storage.atomic import atomic_file, cache_entry

_WORTH_CACHING = 200  # a smaller set of images is decoded again each time
_CHUNK = 16  # how many images a thread decodes at a time
_MOST_THREADS = 16


class ImageFormat(Format, frozen=True):
    """Images as squares of uint8 pixels. The attributes are the `data` settings of the same names."""

    noun: ClassVar[str] = "images"
    wanted: ClassVar[str] = "images"
    also_takes: ClassVar[tuple[str, ...]] = ("arrays",)
    ready_encoder: ClassVar[str | None] = "timm:resnet18.a1_in1k"
    ignores: ClassVar[tuple[str, ...]] = ("task", "target", "drop", "order", "categorical")
    inputs_can_coincide: ClassVar[bool] = False

    kind: str = "images"
    size: int
    channels: int
    centre_crop: float = 1.0
    framing: Framing = "stretch"
    interpolation: Interpolation = "bicubic"
    trim: bool = False
    mean: list[float]
    std: list[float]
    value_range: ValueRange = "type"  # what becomes black and white in images of more than 8 bits

    @classmethod
    def read(cls, given: Any, config: DataConfig, training: bool) -> Collection | None:
        if isinstance(given, Path) and not is_parquet_folder(given):
            return from_path(given, config.max_per_class, training)
        return from_tuple(*given) if isinstance(given, tuple) else None

    @classmethod
    def read_unlabelled(cls, given: Any, config: DataConfig) -> ImageList:
        return ImageList.of(unlabelled_images(without_labels(given)))

    @classmethod
    def fit(cls, data: Collection, config: DataConfig) -> Self:
        """The size and the normalisation come from the settings, which the defaults have filled in."""
        assert config.image_size and config.channels and config.mean and config.std
        if not len(config.mean) == len(config.std) == config.channels:
            raise TaskwiseError(
                f"data.mean and data.std need one value for each of the {config.channels} channels."
            )
        pixel_settings = config.model_dump(
            include={"channels", "centre_crop", "framing", "interpolation", "trim", "mean", "std"}
        )
        return cls(size=config.image_size, value_range=shared_range(data.inputs), **pixel_settings)

    @classmethod
    def fingerprint(cls, inputs: ImageList) -> bytes:
        return inputs.fingerprint()

    @classmethod
    def name(cls, inputs: ImageList, row: int) -> str:
        return inputs.name(row)

    @property
    def spatial(self) -> bool:
        return True

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.channels, self.size, self.size)

    def queries(self, given: Any, config: DataConfig) -> Queries:
        images = ImageList.of(unlabelled_images(without_labels(given)))
        return Queries(images, None, pd.DataFrame({"path": [images.name(n) for n in range(len(images))]}))

    def encode(self, inputs: ImageList | np.ndarray) -> Encoded:
        """The rows are (n, size, size, channels) uint8 pixels.

        Files are decoded once, into a memory-mapped cache that is made anew when any of them changes.
        """
        images = inputs if isinstance(inputs, ImageList) else ImageList.of(inputs)
        shape = (len(images), self.size, self.size, self.channels)
        identity = images.identity() if len(images) >= _WORTH_CACHING else None
        if identity is None:
            decoded = np.zeros(shape, np.uint8)
            return Encoded(decoded, self._decode(images, decoded))
        which, version = identity
        decoding = self.model_dump(exclude={"mean", "std"})
        with cache_entry(digest((which, shape, decoding)), version) as path:
            notes = path.with_suffix(".json")
            if not (path.exists() and notes.exists()):
                with atomic_file(path) as partial:
                    problems = self._decode(images, _allocated(partial, shape))
                with atomic_file(notes) as partial:
                    partial.write_text(json.dumps(problems))
            problems = {int(row): cause for row, cause in json.loads(notes.read_text()).items()}
            return Encoded(np.load(path, mmap_mode="r"), problems)

    def _decode(self, images: ImageList, into: np.ndarray) -> dict[int, str]:
        """Decode the images into the array, and return by position why any could not be read."""

        def decode(rows: range) -> dict[int, str]:
            problems = {}
            for row in rows:
                try:
                    into[row] = self._pixels(images.item(row))
                except Unreadable as error:
                    problems[row] = str(error)
            return problems

        chunks = [range(len(images))[start : start + _CHUNK] for start in range(0, len(images), _CHUNK)]
        # A PIL image in memory may be in the list twice, and cannot be loaded by two threads at once.
        is_shared = any(isinstance(images.item(row), Image.Image) for row in range(len(images)))
        threads = 0 if is_shared or len(chunks) == 1 else min(torch.get_num_threads(), _MOST_THREADS)
        unreadable: dict[int, str] = {}
        with progress("Decoding images", len(images)) as advance:
            for rows, problems in zip(chunks, prefetched(decode, chunks, threads), strict=True):
                unreadable |= problems
                advance(len(rows))
        return unreadable

    def _pixels(self, image: ImageLike) -> np.ndarray:
        return pixels(
            image,
            self.size,
            self.channels,
            self.centre_crop,
            self.trim,
            self.value_range,
            self.framing,
            self.interpolation,
        )

    def tensor(self, rows: Tensor) -> Tensor:
        return self.normalised(self.scaled(rows))

    def augmented(self, rows: Tensor, kinds: Iterable[str], keys: Keys, class_keys: Keys) -> Tensor:
        return self.normalised(augment(self.scaled(rows), set(kinds), keys, class_keys))

    def scaled(self, rows: Tensor) -> Tensor:
        """Turn pixels into (n, channels, size, size) floats from 0 to 1, stored channels-last."""
        return rows.permute(0, 3, 1, 2).float() / 255

    def normalised(self, images: Tensor) -> Tensor:
        """Images on the 0-1 scale, shifted and scaled as the network expects."""
        mean, std = upload(torch.tensor([self.mean, self.std]), images.device)[..., None, None]
        return (images - mean) / std

    @classmethod
    def comparable(cls, data: Collection, config: DataConfig) -> Comparable:
        """Images are compared as thumbnails, which are cached like any other size."""
        small = cls(size=THUMBNAIL, channels=3, interpolation="bilinear", value_range="own", mean=[], std=[])
        thumbnails = small.encode(data.inputs)
        return compared(thumbnails.rows, data.labels, thumbnails.unreadable)

    def describe(self, data: Collection, encoded: Encoded, config: DataConfig) -> list[str]:
        sample = range(0, len(data), len(data) // 2000 + 1)
        modes = Counter(description(data.inputs.item(row)) for row in sample if row not in encoded.unreadable)
        counted = listing((f"{count} {mode}" for mode, count in modes.most_common()), 12)
        lines = [f"Of {len(sample):,} sampled: {counted}."]
        if data.origin and not data.inputs.files and (strays := passed_over(data.origin)):
            lines.append(f"Passed over, as not images: {listing(strays)}.")
        return lines

    def picture(self, rows: np.ndarray) -> np.ndarray:
        return np.concatenate(list(rows), 1)

    def graph_inputs(self) -> list[GraphInput]:
        about = f"RGB or grey pixels: the central {self.centre_crop:.0%} of the image"
        about += ", cropped to a square" * (self.framing == "crop")
        about += ", framed by its strokes as the manual's page on formats says" * (self.framing == "strokes")
        about += f", resized with the {self.interpolation} filter"
        about += "; first centre the strokes in a square 1.2 times their extent" * self.trim
        example = torch.zeros(3, self.size, self.size, self.channels, dtype=torch.uint8)
        return [GraphInput("images", example, {"about": about})]


def _allocated(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """A memory-mapped array with its disk space reserved, so a full disk raises an error and cannot crash."""
    array = np.lib.format.open_memmap(path, "w+", np.uint8, shape)
    if hasattr(os, "posix_fallocate"):
        with path.open("rb+") as file:
            os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
    return array
