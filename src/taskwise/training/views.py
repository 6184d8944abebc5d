"""Inputs as a training step sees them: augmented, and perhaps in lower precision."""

from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor

from taskwise.config import TrainingConfig
from taskwise.data.pool import Pool
from taskwise.randomness import Keys


def augmented(
    pool: Pool, rows: Tensor, kinds: Collection[str], keys: Keys, class_keys: Keys, device: torch.device
) -> Tensor:
    if not kinds:
        return pool.load(rows, device)
    return pool.format.augmented(pool.raw(rows, device), kinds, keys, class_keys)


def in_precision(config: TrainingConfig, device: torch.device) -> AbstractContextManager:
    """Only encoders run under this, and they return float32, so no solver sees bfloat16.

    Casts are not cached, as a step may update the weights between two passes.
    """
    lowered = config.mixed_precision and device.type == "cuda"
    return torch.autocast("cuda", torch.bfloat16, cache_enabled=False) if lowered else nullcontext()
