"""Images that are copies or near-copies of others, as the frames of a video are."""

import zlib

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from taskwise.data.collection import Collection
from taskwise.data.splits import Split
from taskwise.errors import listing, warn

_ALIKE = 0.98  # the correlation of two thumbnails
_MOST_PAIRS = 30_000_000  # compared between the parts of a split
_MOST_IN_A_CLASS = 1000


def warn_of_duplicates(data: Collection, pixels: np.ndarray, split: Split) -> None:
    """Compares decoded pixels, so a copy in another format, at another size or by another name is found."""
    _warn_within_classes(data, pixels)
    parts = {
        part: np.concatenate([data.units[name] for name in names])
        for part, names in vars(split).items()
        if names
    }
    if len(parts) > 1:
        _warn_between_parts(data, pixels, parts)


def _thumbnails(pixels: np.ndarray, rows: np.ndarray) -> Tensor:
    """Unit vectors, whose products are the correlations of the images at 16 x 16."""
    blocks = []
    for block in np.array_split(rows, len(rows) * pixels[0].size // 10_000_000 + 1):
        small = F.adaptive_avg_pool2d(torch.from_numpy(pixels[block]).permute(0, 3, 1, 2).float(), 16)
        blocks.append(F.normalize((small - small.mean((2, 3), keepdim=True)).flatten(1), eps=1))
    return torch.cat(blocks)


def _warn_within_classes(data: Collection, pixels: np.ndarray) -> None:
    pairs, compared = [], 0
    for members in data.units.values():
        rows = members[:_MOST_IN_A_CLASS]
        thumbnails, compared = _thumbnails(pixels, rows), compared + len(rows)
        likeness, nearest = (thumbnails @ thumbnails.T).tril(-1).max(1)
        pairs += [(rows[n], rows[nearest[n]]) for n in np.flatnonzero(likeness > _ALIKE)]
    if len(pairs) >= 0.02 * compared:
        warn(
            f"{len(pairs):,} of {compared:,} images are copies or near-copies of others in their own "
            f"{data.noun}: {_named(data, pairs)}. A copy in the support gives its query away, so scores "
            "will be too good. Remove the duplicates."
        )


def _warn_between_parts(data: Collection, pixels: np.ndarray, parts: dict[str, np.ndarray]) -> None:
    """Exact copies are all found. Near ones are looked for in an even sample, if there are many pairs."""
    first: dict[int, tuple[str, int]] = {}
    exact = {}
    for part, rows in parts.items():
        for row in rows.tolist():
            where, other = first.setdefault(zlib.crc32(pixels[row]), (part, row))
            if where != part and pixels[row].any() and np.array_equal(pixels[row], pixels[other]):
                exact[row] = other
    if exact:
        named = _named(data, [*exact.items()])
        warn(f"Some held-out images are exact copies of images in another part: {named}.")
    train, *others = parts.values()
    held, train = np.concatenate(others), train[:: len(train) // 30_000 + 1]
    held = held[:: len(held) * len(train) // _MOST_PAIRS + 1]
    likeness, nearest = (_thumbnails(pixels, held) @ _thumbnails(pixels, train).T).max(1)
    near = [(held[n], train[nearest[n]]) for n in np.flatnonzero(likeness > _ALIKE) if held[n] not in exact]
    if len(near) >= 0.02 * len(held):
        share = len(near) / len(held)
        warn(f"{share:.0%} of held-out images are near-copies of training images: {_named(data, near)}.")


def _named(data: Collection, pairs: list) -> str:
    return listing((f"{data.name(row)} = {data.name(other)}" for row, other in pairs), 3)
