"""From any image that Pillow reads to upright, 8-bit pixels."""

import io
import warnings
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageChops, ImageOps, ImageStat

MOST_PIXELS = 120_000_000

ImageLike = str | Path | bytes | np.ndarray | Image.Image


class Unreadable(Exception):
    """The message says why."""


def open_image(source: ImageLike, at_least: int | None = None) -> Image.Image:
    """The image in mode L or RGB. A large JPEG may be decoded at a fraction, no smaller than `at_least`."""
    try:
        if isinstance(source, np.ndarray | Image.Image):
            return _plain(Image.fromarray(source) if isinstance(source, np.ndarray) else source)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of damaged metadata, and of a size that is checked below
            with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image:
                if image.width * image.height > MOST_PIXELS:
                    raise Unreadable(f"it has more than {MOST_PIXELS:,} pixels")
                if at_least:
                    image.draft(None, (2 * at_least, 2 * at_least))
                return _plain(image)
    except Image.DecompressionBombError:
        raise Unreadable(f"it has more than {MOST_PIXELS:,} pixels") from None
    except Image.UnidentifiedImageError:
        raise Unreadable("it is not an image that Pillow can read") from None
    except (OSError, ValueError, SyntaxError, TypeError, EOFError) as error:
        raise Unreadable(str(error)) from None


def _plain(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255
        values = np.asarray(image, np.float32)
        top = 65535 if image.mode.startswith("I;16") or values.max() > 255 else 255 if values.max() > 1 else 1
        return Image.fromarray((values.clip(0, top) * (255 / top)).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("L" if image.mode in ("1", "L") else "RGB")


def pixels(
    source: ImageLike, size: int, channels: int, centre_crop: float = 1.0, trim: bool = False
) -> np.ndarray:
    """(size, size, channels) uint8: the central share of the image, stretched to a square."""
    image = open_image(source, round(size / centre_crop)).convert("L" if channels == 1 else "RGB")
    image = _trimmed(image) if trim else image
    left, top = (side * (1 - centre_crop) / 2 for side in image.size)
    box = (left, top, image.width - left, image.height - top)
    return np.asarray(image.resize((size, size), Image.Resampling.BICUBIC, box)).reshape(size, size, channels)


def _trimmed(image: Image.Image) -> Image.Image:
    """A drawing in the middle of a square of its own ground, a fifth larger than its strokes reach."""
    ground = tuple(ImageStat.Stat(image).median)
    strokes = ImageChops.difference(image, Image.new(image.mode, image.size, ground)).convert("L")
    drawing = image.crop(strokes.point([0] * 64 + [255] * 192).getbbox())
    side = round(1.2 * max(drawing.size))
    square = Image.new(image.mode, (side, side), ground)
    square.paste(drawing, ((side - drawing.width) // 2, (side - drawing.height) // 2))
    return square


def description(source: ImageLike) -> str:
    """A readable image's mode and size, from its header alone."""
    if isinstance(source, np.ndarray):
        return f"packed {source.shape[1]}x{source.shape[0]}"
    encoded = io.BytesIO(source) if isinstance(source, bytes) else source
    with encoded.copy() if isinstance(encoded, Image.Image) else Image.open(encoded) as image:
        turned = ", turned by EXIF" if image.getexif().get(ExifTags.Base.Orientation, 1) != 1 else ""
        return f"{image.mode} {image.width}x{image.height}{turned}"
