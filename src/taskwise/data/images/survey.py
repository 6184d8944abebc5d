"""Measuring a sample of the images, from which the defaults are chosen."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL import Image

from taskwise.data.images.decode import Unreadable, is_deep, open_image, opened
from taskwise.data.images.depth import ValueRange, fitting_range
from taskwise.data.images.lists import ImageList
from taskwise.errors import TaskwiseError


@dataclass(frozen=True)
class Survey:
    """What a sample of the images showed.

    Attributes:
        side: The median of the shorter sides.
        grey: Whether the images have no colour.
        drawings: Whether the images are thin strokes on a plain background, as characters are. Rotating
            one makes a new character, whereas rotating a photo only makes an unnatural photo.
        mean: The mean of red, green and blue on the 0-1 scale.
        std: Their standard deviations.
    """

    side: int
    grey: bool
    drawings: bool
    mean: list[float]
    std: list[float]


def _sampled(images: ImageList) -> np.ndarray:
    return np.unique(np.linspace(0, len(images) - 1, 200).astype(int))


def shared_range(images: ImageList) -> ValueRange:
    """One value range for all images of more than 8 bits, so that a dim image stays dimmer than the rest."""
    values = []
    for position in _sampled(images):
        with suppress(Unreadable), opened(images.item(position)) as image:
            if is_deep(image):
                values.append(np.asarray(image.resize((64, 64), Image.Resampling.NEAREST), np.float32))
    return fitting_range(np.stack(values)) if values else "own"


def survey(images: ImageList) -> Survey:
    """Measure up to 200 evenly spaced images."""
    sides, thumbnails, problem, value_range = [], [], "", shared_range(images)
    for position in _sampled(images):
        try:
            image = open_image(images.item(position), 256, value_range)
        except Unreadable as error:
            problem = f"{images.name(position)}: {error}"
            continue
        sides.append(min(image.size))
        thumbnails.append(np.asarray(image.convert("RGB").resize((64, 64))) / 255)
    if not sides:
        raise TaskwiseError(f"None of the images can be read ({problem}). Save them as PNG or JPEG.")
    values = np.stack(thumbnails)
    grey = bool(np.ptp(values, axis=3).mean() < 0.005)
    brightness = values.mean(3).reshape(len(values), -1)
    ground = np.median(brightness, axis=1, keepdims=True)
    plain = (np.abs(brightness - ground) < 0.05).mean()
    mean, std = values.mean((0, 1, 2)).round(4), values.std((0, 1, 2)).clip(0.01).round(4)
    return Survey(int(np.median(sides)), grey, grey and bool(plain > 0.7), mean.tolist(), std.tolist())
