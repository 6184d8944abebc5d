"""What a set of images is like, from a sample: the defaults are chosen from this."""

from dataclasses import dataclass

import numpy as np

from taskwise.data.images.decode import Unreadable, open_image
from taskwise.data.images.lists import ImageList
from taskwise.errors import TaskwiseError


@dataclass(frozen=True)
class Survey:
    """Attributes:
    side: The median of the shorter sides.
    drawings: Whether the images are thin strokes on a plain ground, as characters are. Turning one
        makes a new character, where turning a photo makes an unnatural photo.
    """

    side: int
    grey: bool
    drawings: bool
    mean: list[float]
    std: list[float]


def survey(images: ImageList, sample: int = 200) -> Survey:
    sides, thumbnails, problem = [], [], ""
    for position in np.unique(np.linspace(0, len(images) - 1, sample).astype(int)):
        try:
            image = open_image(images.item(position), at_least=256)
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
