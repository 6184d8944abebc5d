"""Inputs as a training step sees them."""

from collections.abc import Collection

import torch
from torch import Tensor

from taskwise.compute.randomness import Keys
from taskwise.data.pool import Pool


def augmented(
    pool: Pool, rows: Tensor, kinds: Collection[str], keys: Keys, class_keys: Keys, device: torch.device
) -> Tensor:
    """These rows on the device, with those kinds of augmentation drawn from each one's keys."""
    if not kinds:
        return pool.load(rows, device)
    return pool.format.augmented(pool.raw(rows, device), kinds, keys, class_keys)
