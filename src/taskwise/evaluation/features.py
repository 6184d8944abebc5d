"""Passing each example through an encoder once, however many episodes it is in."""

import hashlib
import math

import numpy as np
import torch
from torch import nn

from taskwise.console import progress
from taskwise.data.images.lists import digest
from taskwise.data.pool import Pool
from taskwise.encoders.embedding import Embedding
from taskwise.storage.atomic import atomic_file, cache_entry

_NUMBERS = 250_000  # input numbers in a pass on the CPU: more would fall out of its caches


def embedded(pool: Pool, encoder: nn.Module, device: torch.device) -> Pool:
    """The pool with features in place of inputs. A frozen prefix's are cached on disk."""
    parts = encoder.split() if isinstance(encoder, Embedding) else None
    if parts is not None:
        pool, encoder = through_frozen(pool, parts[0], device), parts[1]
    if isinstance(encoder, nn.Identity):
        return pool
    return pool.with_rows(encode_rows(pool, encoder, device))


def through_frozen(pool: Pool, prefix: nn.Module, device: torch.device) -> Pool:
    """Decoded files have a cache entry that names them and their version; so then have their features."""
    source = getattr(pool.rows, "filename", None)
    if source is None or not prefix.state_dict():
        return pool.with_rows(encode_rows(pool, prefix, device))
    key = hashlib.sha256(repr((prefix, pool.format)).encode())
    for values in (pool.used, *(value.cpu().numpy() for value in prefix.state_dict().values())):
        key.update(np.ascontiguousarray(values).data)
    which, _, version = str(source).rpartition("-")
    with cache_entry(digest((which, key.hexdigest())), digest(version)) as path:
        if not path.exists():
            with atomic_file(path) as partial, partial.open("wb") as file:
                np.save(file, encode_rows(pool, prefix, device))
        return pool.with_rows(np.load(path, mmap_mode="r"))


@torch.no_grad()
def encode_rows(pool: Pool, network: nn.Module, device: torch.device) -> np.ndarray:
    """The network's output for each used row, in evaluation mode."""
    used, was_training, features = torch.from_numpy(pool.used), network.training, np.empty(0)
    size = max(8, _NUMBERS * (1 if device.type == "cpu" else 64) // math.prod(pool.format.shape))
    network.eval()
    with progress("Encoding", len(used)) as advance:
        for start in range(0, len(used), size):
            batch = network(pool.load(used[start : start + size], device)).cpu().numpy()
            if not start:
                features = np.empty((len(used), *batch.shape[1:]), np.float32)
            features[start : start + size] = batch
            advance(len(batch))
    network.train(was_training)
    return features
