"""Passing each example through an encoder once, however many episodes it is in."""

import hashlib
import math
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from taskwise.console import progress
from taskwise.data.images.lists import digest
from taskwise.data.pool import Pool
from taskwise.devices import upload
from taskwise.encoders.embedding import Embedding
from taskwise.networks.trial import outputs_of
from taskwise.prefetching import prefetched
from taskwise.storage.atomic import atomic_file, cache_entry

_NUMBERS = 250_000  # input numbers in a pass on the CPU: more would fall out of its caches
_CPU = torch.device("cpu")


def embedded(pool: Pool, encoder: nn.Module, device: torch.device) -> Pool:
    """The pool with features in place of inputs. A frozen prefix's are cached on disk."""
    parts = encoder.split() if isinstance(encoder, Embedding) else None
    if parts is not None:
        pool, encoder = through_frozen(pool, parts[0], device), parts[1]
    if not isinstance(encoder, nn.Identity):
        return pool.with_rows(encode_rows(pool, encoder, device))
    if pool.targets is None:
        return pool
    # The baselines of tasks look up an episode's rows among the used ones, as any encoder leaves them.
    return replace(pool.with_rows(pool.rows[pool.used]), format=pool.format)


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
        features = np.load(path, mmap_mode="r")
    # Neither its `repr` nor its weights show an edit to a module's forward pass.
    first = encode_rows(replace(pool, members={"": pool.used[:2]}), prefix, device)
    is_current = first.shape == features[:2].shape and np.allclose(
        first, features[:2], atol=0.01 * first.std()
    )
    return pool.with_rows(features if is_current else encode_rows(pool, prefix, device))


@torch.no_grad()
def encode_rows(pool: Pool, network: nn.Module, device: torch.device) -> np.ndarray:
    """The network's output for each used row, in evaluation mode.

    While a device works on one batch, a thread reads the next.
    """
    used, was_training, features = torch.from_numpy(pool.used), network.training, np.empty(0)
    on_cpu = device.type == "cpu"
    size = max(8, _NUMBERS * (1 if on_cpu else 64) // math.prod(pool.format.shape))
    starts = range(0, len(used), size)
    batches = prefetched(lambda start: pool.raw(used[start : start + size], _CPU), starts, 0 if on_cpu else 1)
    network.eval()
    try:
        with progress("Encoding", len(used)) as advance:
            for start, rows in zip(starts, batches, strict=True):
                batch = outputs_of(network, pool.format.tensor(upload(rows, device))).cpu().numpy()
                if not start:
                    features = np.empty((len(used), *batch.shape[1:]), np.float32)
                features[start : start + size] = batch
                advance(len(batch))
    finally:
        network.train(was_training)
    return features
