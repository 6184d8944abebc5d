"""Loading a training step's inputs, with data augmentation."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor

from taskwise.compute.devices import upload
from taskwise.compute.randomness import Keys
from taskwise.data.pool import Pool


def augmented(
    pool: Pool, rows: Tensor, kinds: Collection[str], keys: Keys, class_keys: Keys, device: torch.device
) -> Tensor:
    """Load `rows` onto the device and apply the augmentations named in `kinds`.

    `keys` seeds each row's own random draws. `class_keys` seeds those that must be the same for all rows of a
    class, such as a rotation that defines a new class.
    """
    if not kinds:
        return pool.load(rows, device)
    return pool.format.augmented(pool.raw(rows, device), kinds, keys, class_keys)


def turned(images: Tensor, turns: np.ndarray) -> Tensor:
    """Turn each of the (n, C, H, W) square images by its number of quarter turns, in place."""
    for turn in np.unique(turns[turns > 0]).tolist():
        chosen = upload(torch.from_numpy(np.flatnonzero(turns == turn)), images.device)
        images[chosen] = images[chosen].rot90(turn, (2, 3))
    return images
