"""Images that are in more than one part of a split."""

import zlib

import numpy as np

from taskwise.data.collection import Collection
from taskwise.data.splits import Split
from taskwise.errors import listing, warn


def warn_of_duplicates(data: Collection, pixels: np.ndarray, split: Split) -> None:
    """Compares decoded pixels, so a copy in another lossless format or under another name is found too."""
    first: dict[int, tuple[str, int]] = {}
    pairs = []
    for part, names in vars(split).items():
        for row in (row for name in names for row in data.units[name].tolist()):
            where, other = first.setdefault(zlib.crc32(pixels[row]), (part, row))
            if where != part and pixels[row].any() and np.array_equal(pixels[row], pixels[other]):
                pairs.append(f"{data.inputs.name(row)} ({part}) = {data.inputs.name(other)} ({where})")
    if pairs:
        warn(f"Some held-out images are exact copies of images in another part: {listing(pairs, 3)}.")
