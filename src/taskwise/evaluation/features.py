"""Encoding each example of a pool once, however many episodes use it.

In every function here, `mixed` is the setting `training.mixed_precision`.
"""

import hashlib
import math
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from taskwise.compute.console import progress
from taskwise.compute.devices import upload
from taskwise.compute.precision import in_precision, is_lowered
from taskwise.compute.prefetching import prefetched
from taskwise.data.images.lists import digest
from taskwise.data.pool import Pool
from taskwise.encoders.embedding import Embedding
from taskwise.networks.trial import outputs_of
from taskwise.storage.atomic import atomic_file, cache_entry

_CPU_BATCH_VALUES = 250_000  # input values in a forward pass on the CPU; more overflow its caches
_CPU = torch.device("cpu")


def embedded(pool: Pool, encoder: nn.Module, device: torch.device, mixed: bool = False) -> Pool:
    """Return the pool with the encoder's features as inputs. Frozen layers' outputs are cached on disk."""
    parts = encoder.split() if isinstance(encoder, Embedding) else None
    if parts is not None:
        pool, encoder = through_frozen(pool, parts[0], device, mixed), parts[1]
    if not isinstance(encoder, nn.Identity):
        return pool.with_features(encode_rows(pool, encoder, device, mixed))
    return pool if pool.rows.targets is None else pool.compact()


def through_frozen(pool: Pool, prefix: nn.Module, device: torch.device, mixed: bool = False) -> Pool:
    """Return the pool with the outputs of `prefix`, an encoder's frozen first layers, as its inputs.

    If the pool's inputs are cached on disk, the outputs are cached too, under a hash of the rows, the format
    and the layers.
    """
    source = getattr(pool.rows.features, "filename", None)
    if source is None or not prefix.state_dict():
        return pool.with_features(encode_rows(pool, prefix, device, mixed))
    lowered = is_lowered(mixed, pool.format.shape, device)
    key = hashlib.sha256(repr((prefix, pool.format, lowered)).encode())
    for values in (pool.used, *(value.cpu().numpy() for value in prefix.state_dict().values())):
        key.update(np.ascontiguousarray(values).data)
    dataset, _, version = str(source).rpartition("-")
    with cache_entry(digest((dataset, key.hexdigest())), digest(version)) as path:
        if not path.exists():
            with atomic_file(path) as partial, partial.open("wb") as file:
                np.save(file, encode_rows(pool, prefix, device, mixed))
        features = np.load(path, mmap_mode="r")
    # The hash cannot detect an edit to a module's forward pass, so encode two rows again and compare.
    first = encode_rows(replace(pool, members={"": pool.used[:2]}), prefix, device, mixed)
    stored, norm, tolerance = features[:2], np.linalg.norm, 0.03 if lowered else 0.003
    is_current = first.shape == stored.shape and norm(first - stored) <= tolerance * norm(first)
    return pool.with_features(features if is_current else encode_rows(pool, prefix, device, mixed))


@torch.no_grad()
def encode_rows(pool: Pool, network: nn.Module, device: torch.device, mixed: bool = False) -> np.ndarray:
    """Return the network's output, in evaluation mode, for each row in `pool.used`.

    While a GPU works on one batch, a thread reads the next.
    """
    used, was_training, features = torch.from_numpy(pool.used), network.training, np.empty(0)
    on_cpu, shape = device.type == "cpu", pool.format.shape
    size = max(8, _CPU_BATCH_VALUES * (1 if on_cpu else 64) // math.prod(shape))
    size *= 3 if on_cpu and is_lowered(mixed, shape, device) else 1  # each pass must cast the weights
    starts = range(0, len(used), size)
    batches = prefetched(lambda start: pool.raw(used[start : start + size], _CPU), starts, 0 if on_cpu else 1)
    network.eval()
    try:
        with progress("Encoding", len(used)) as advance:
            for start, rows in zip(starts, batches, strict=True):
                inputs = pool.format.tensor(upload(rows, device))
                with in_precision(mixed, shape, device):
                    batch = outputs_of(network, inputs).float().cpu().numpy()
                if not start:
                    features = np.empty((len(used), *batch.shape[1:]), np.float32)
                features[start : start + size] = batch
                advance(len(batch))
    finally:
        network.train(was_training)
    return features
