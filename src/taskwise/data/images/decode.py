"""Decoding any image that Pillow reads into upright, 8-bit pixels."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageOps

from taskwise.data.images.depth import ValueRange, to_8_bits
from taskwise.data.images.framing import Framing, Interpolation, squared, trimmed

MOST_PIXELS = 120_000_000

ImageLike = str | Path | bytes | np.ndarray | Image.Image


class Unreadable(Exception):
    """An image cannot be decoded. The message says why."""


@contextmanager
def opened(source: ImageLike) -> Iterator[Image.Image]:
    """Open the image without decoding it. A decoding error inside the block is raised as `Unreadable`."""
    try:
        if isinstance(source, np.ndarray | Image.Image):
            yield _from_array(source) if isinstance(source, np.ndarray) else source
            return
        with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file:
            is_heif = file.read(12)[4:] in (b"ftypheic", b"ftypheix", b"ftypmif1", b"ftypmsf1", b"ftyphevc")
            file.seek(0)
            with (_heif_reader() if is_heif else Image.open)(file) as image:
                if image.width * image.height > MOST_PIXELS:
                    raise Image.DecompressionBombError
                yield image
    except Image.DecompressionBombError:
        raise Unreadable(f"it has more than {MOST_PIXELS:,} pixels") from None
    except Image.UnidentifiedImageError:
        raise Unreadable("it is not an image that Pillow can read") from None
    except (OSError, ValueError, SyntaxError, TypeError, EOFError, RuntimeError) as error:
        raise Unreadable(getattr(error, "strerror", None) or str(error)) from None


def _from_array(values: np.ndarray) -> Image.Image:
    """Make an image of an array of any numeric type, with its channels last, first or absent."""
    if values.ndim == 3 and values.shape[2] > 4:
        values = values.transpose(1, 2, 0)
    if values.ndim not in (2, 3) or values.shape[2:] > (4,):
        raise ValueError(f"an array of shape {values.shape} is not an image")
    values = values[..., 0] if values.shape[2:] == (1,) else values
    if values.dtype in (np.uint8, np.uint16) and values.ndim == 2:
        return Image.fromarray(values)
    if values.ndim == 2:
        return Image.fromarray(values.astype(np.float32))
    return Image.fromarray(values if values.dtype == np.uint8 else to_8_bits(values, "own"))


def _heif_reader() -> Callable[[IO[bytes]], Image.Image]:
    """The class that opens HEIF files. Registering the plugin would change Pillow for the caller too."""
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise Unreadable("HEIF photos need an extra: pip install 'taskwise[heif]'") from None
    return HeifImageFile


def is_deep(image: Image.Image) -> bool:
    """Whether the image has more than 8 bits, which Pillow's own conversion would clip at 255."""
    return image.mode.startswith(("I", "F"))


def open_image(
    source: ImageLike, at_least: int | None = None, value_range: ValueRange = "own"
) -> Image.Image:
    """The upright image in mode L or RGB.

    Args:
        source: A path, a file's bytes, an array or a PIL image.
        at_least: Lets a large JPEG be decoded at a fraction of its size, with sides no shorter than this.
        value_range: What becomes black and white, if the image has more than 8 bits.
    """
    with opened(source) as stored:
        if at_least and stored is not source:
            stored.draft(None, (2 * at_least, 2 * at_least))
        loses_low_bits = ";16" in str(getattr(stored, "tile", "")) and value_range != "type"
        image = ImageOps.exif_transpose(stored)
        if is_deep(image):
            return Image.fromarray(to_8_bits(np.asarray(image), value_range))
        if loses_low_bits and np.asarray(image.convert("RGB")).max() < 16:
            raise Unreadable("Pillow keeps only the top 8 of its 16 bits of colour; scale it to fill them")
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image.convert("L" if image.mode in ("1", "L") else "RGB")


def pixels(
    source: ImageLike,
    size: int,
    channels: int,
    centre_crop: float = 1.0,
    trim: bool = False,
    value_range: ValueRange = "own",
    framing: Framing = "stretch",
    interpolation: Interpolation = "bicubic",
) -> np.ndarray:
    """Decode to (size, size, channels) uint8. The options are the `data` settings of the same names."""
    image = open_image(source, round(size / centre_crop), value_range).convert(
        "L" if channels == 1 else "RGB"
    )
    image = trimmed(image) if trim else image
    return np.asarray(squared(image, size, centre_crop, framing, interpolation)).reshape(size, size, channels)


def description(source: ImageLike) -> str:
    """A readable image's mode and size, from its header alone."""
    if isinstance(source, np.ndarray):
        return f"packed {source.shape[1]}x{source.shape[0]}"
    with opened(source) as image:
        turned = ", turned by EXIF" if image.getexif().get(ExifTags.Base.Orientation, 1) != 1 else ""
        return f"{image.mode} {image.width}x{image.height}{turned}"
