"""Making an image of any shape square."""

from typing import Literal

from PIL import Image

Framing = Literal["stretch", "crop"]
Interpolation = Literal["nearest", "box", "bilinear", "hamming", "bicubic", "lanczos"]


def squared(
    image: Image.Image, size: int, share: float, framing: Framing, interpolation: Interpolation
) -> Image.Image:
    """The middle of the image as a square.

    Args:
        image: Any image.
        size: The square's side.
        share: The share of each side to keep.
        framing: `stretch` takes that share of both sides, and `crop` a square of that share of the shorter.
        interpolation: The name of Pillow's filter.
    """
    kept = image.size if framing == "stretch" else (min(image.size),) * 2
    left, top = (
        (side - length + length * (1 - share)) / 2 for side, length in zip(image.size, kept, strict=True)
    )
    box = (left, top, image.width - left, image.height - top)
    return image.resize((size, size), Image.Resampling[interpolation.upper()], box)
