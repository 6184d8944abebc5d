"""Counter-based random numbers.

A draw is a hash of a key (such as a seed and an episode's index), a purpose (a word that separates unrelated
draws) and a position, and of nothing else. So an episode is the same in whichever batch or process it
is drawn, a longer draw starts with the shorter one, and resuming needs no generator state. The hash is the
finaliser of SplitMix64.
"""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

Keys = NDArray[np.uint64]

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def _mix(z: Keys) -> Keys:
    z ^= z >> np.uint64(30)
    z *= np.uint64(0xBF58476D1CE4E5B9)
    z ^= z >> np.uint64(27)
    z *= np.uint64(0x94D049BB133111EB)
    z ^= z >> np.uint64(31)
    return z


def derive(*parts: ArrayLike | str) -> Keys:
    """Hash integers, integer arrays (which broadcast) and purposes into keys of at least one dimension."""
    keys = np.zeros(1, np.uint64)
    for part in parts:
        number = zlib.crc32(part.encode()) if isinstance(part, str) else part
        keys = _mix((keys ^ np.asarray(number).astype(np.uint64)) + _GOLDEN)
    return keys


def uniform(keys: ArrayLike, purpose: str, *shape: int) -> NDArray[np.float64]:
    """Uniform draws from (0, 1), of shape `keys.shape + shape`."""
    count, base = math.prod(shape), derive(keys, purpose)
    words = _mix(base[..., None] + np.arange(1, (count + 3) // 2, dtype=np.uint64) * _GOLDEN)
    halves = words.view(np.uint32)[..., :count].reshape(base.shape + shape)
    return (halves + 0.5) * 2.0**-32


def normal(keys: ArrayLike, purpose: str, *shape: int) -> NDArray[np.float64]:
    """Standard normal draws of this shape, for each key."""
    return torch.special.ndtri(torch.from_numpy(uniform(keys, purpose, *shape))).numpy()


def integers(keys: ArrayLike, purpose: str, low: ArrayLike, high: ArrayLike) -> NDArray[np.int64]:
    """One integer for each key, from `low` to `high` inclusive."""
    return np.add(low, (uniform(keys, purpose) * (np.subtract(high, low) + 1)).astype(np.int64))


def distinct(keys: ArrayLike, purpose: str, sizes: ArrayLike, count: int) -> NDArray[np.int64]:
    """For each key, `count` draws without replacement from `range(size)`; -1 once those run out.

    Draw j picks among the `size - j` items left. Decoding that Lehmer code costs `count` array
    operations, however large the sizes are.
    """
    left = np.asarray(sizes)[..., None] - np.arange(count)
    draws = (uniform(keys, purpose, count) * left).astype(np.int64)
    for j in range(count - 2, -1, -1):
        draws[..., j + 1 :] += draws[..., j + 1 :] >= draws[..., j, None]
    return np.where(left > 0, draws, -1)


def generator(*parts: int | str) -> np.random.Generator:
    """A NumPy generator for one-off draws, such as a split."""
    return np.random.default_rng(derive(*parts))


@contextmanager
def seeded(*parts: int | str, device: torch.device | None = None) -> Iterator[None]:
    """Seed PyTorch's own draws (initial weights, dropout), and restore the caller's state afterwards."""
    sources = [torch.default_generator]
    if device is not None and device.type == "cuda":
        sources.append(torch.cuda.default_generators[device.index or 0])
    states, seed = [source.get_state() for source in sources], int(derive(*parts)[0])
    for source in sources:
        source.manual_seed(seed)
    if device is not None and device.type == "mps":
        torch.mps.manual_seed(seed)
    try:
        yield
    finally:
        for source, state in zip(sources, states, strict=True):
            source.set_state(state)
