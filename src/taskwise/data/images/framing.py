"""Making an image of any shape square."""

from typing import Literal

import numpy as np
from PIL import Image, ImageChops, ImageStat

Framing = Literal["stretch", "crop", "strokes"]
Interpolation = Literal["nearest", "box", "bilinear", "hamming", "bicubic", "lanczos"]

_DEVIATIONS = 4.6  # the usual side of a drawing's frame, in standard deviations of its ink


def squared(
    image: Image.Image, size: int, share: float, framing: Framing, interpolation: Interpolation
) -> Image.Image:
    """The middle of the image as a square.

    Args:
        image: Any image.
        size: The square's side.
        share: The share of each side to keep.
        framing: `stretch` takes that share of both sides, and `crop` a square of that share of the shorter.
            `strokes` stretches the part that holds a drawing's ink.
        interpolation: The name of Pillow's filter.
    """
    image = _around_ink(image) if framing == "strokes" else image
    kept = (min(image.size),) * 2 if framing == "crop" else image.size
    left, top = (
        (side - length + length * (1 - share)) / 2 for side, length in zip(image.size, kept, strict=True)
    )
    box = (left, top, image.width - left, image.height - top)
    return image.resize((size, size), Image.Resampling[interpolation.upper()], box)


def trimmed(image: Image.Image) -> Image.Image:
    """Centre a drawing on a square of its background colour, 1.2 times the extent of its strokes."""
    ground, ink = _ground_and_ink(image)
    drawing = image.crop(ink.getbbox())
    side = round(1.2 * max(drawing.size))
    square = Image.new(image.mode, (side, side), ground)
    square.paste(drawing, ((side - drawing.width) // 2, (side - drawing.height) // 2))
    return square


def _around_ink(image: Image.Image) -> Image.Image:
    """Frame a drawing by its ink's mean and deviation, which one long stroke moves less than it does a box.

    The shorter side grows to the geometric mean of the two, so a thin drawing stays thin once it is
    stretched. The frame always holds all the ink.
    """
    ground, ink = _ground_and_ink(image)
    places = np.array(np.nonzero(np.asarray(ink).T)) + 0.5
    if not places.size:
        return image
    centre, sides = places.mean(1), _DEVIATIONS * places.std(1) + 1
    reach = np.abs(places - centre[:, None]).max(1) + 0.5
    sides = np.maximum(np.sqrt(sides * sides.max()), 2.1 * reach)
    frame = Image.new(image.mode, tuple(np.ceil(sides).astype(int)), ground)
    frame.paste(image, tuple(np.round(np.ceil(sides) / 2 - centre).astype(int)))
    return frame


def _ground_and_ink(image: Image.Image) -> tuple[tuple[int, ...], Image.Image]:
    """The background's colour, and a mask of the pixels that clearly differ from it."""
    ground = tuple(ImageStat.Stat(image).median)
    difference = ImageChops.difference(image, Image.new(image.mode, image.size, ground)).convert("L")
    return ground, difference.point([0] * 64 + [255] * 192)
