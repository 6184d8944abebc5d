"""Recognising images that are copies or near-copies of each other, from their thumbnails.

Each thumbnail becomes a unit vector, so that the squared distance between two is about 2 (1 - correlation).
"""

from collections.abc import Collection

import numpy as np
import pandas as pd
import scipy  # loads its slow subpackages only once they are used

from taskwise.compute.randomness import generator
from taskwise.data.comparable import Comparable

THUMBNAIL = 16
"""The side at which images are compared."""

_NEAR = 0.025  # the largest squared distance between near-copies that fill their frames
_WIDTH = 128  # thumbnails are projected to this many numbers
_SEARCHES, _BITS = 16, 40


def compared(thumbnails: np.ndarray, labels: np.ndarray, unreadable: Collection[int]) -> Comparable:
    """Give near-copies the same key, and every image a perceptual hash by which other data can know it.

    Args:
        thumbnails: (n, 16, 16, 3) pixels.
        labels: Each image's label. How much images of one label differ sets what counts as near.
        unreadable: The positions of images that could not be read. They are copies of nothing.
    """
    vectors = np.concatenate(
        [_vectors(block) for block in np.array_split(thumbnails, len(thumbnails) // 10_000 + 1)]
    )
    vectors[list(unreadable)] = generator(0, "unreadable").normal(size=(len(unreadable), _WIDTH))
    limit, pairs = min(_NEAR * _filled(thumbnails), _nearness(vectors, labels)), []
    for search in range(_SEARCHES):  # near vectors share leading bits, and so tend to be sorted side by side
        order = np.argsort(_signs(vectors, search), kind="stable")
        for lag in (1, 2):
            is_near = _distances(vectors, order[lag:], order[:-lag]) <= limit
            pairs.append(np.stack([order[lag:], order[:-lag]])[:, is_near])
    ends = np.concatenate(pairs, 1)
    links = scipy.sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), (len(vectors),) * 2)
    keys, hashes = scipy.sparse.csgraph.connected_components(links, directed=False)[1], _signs(vectors, 0)
    columns, portable = (pd.DataFrame({"image": pd.Categorical(values)}) for values in (keys, hashes))
    return Comparable(columns, portable)


def _vectors(thumbnails: np.ndarray) -> np.ndarray:
    """The mean colour counts a little, so that one shape in two colours is two images."""
    pixels = thumbnails.astype(np.float32) - 127.5
    pixels -= 0.75 * pixels.mean((1, 2), keepdims=True)
    flat = pixels.reshape(len(pixels), -1)
    directions = generator(0, "thumbnails").normal(size=(flat.shape[1] + 1, _WIDTH)).astype(np.float32)
    vectors = flat @ directions[1:] + 600 * directions[0]  # the constant keeps two plain greys apart
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _signs(vectors: np.ndarray, search: int) -> np.ndarray:
    """A locality-sensitive hash: the side of each of some random planes on which a vector lies."""
    planes = generator(search, "planes").normal(size=(_WIDTH, _BITS)).astype(np.float32)
    return (vectors @ planes > 0) @ (1 << np.arange(_BITS))


def _distances(vectors: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    differences = vectors[first] - vectors[second]
    return np.einsum("nd,nd->n", differences, differences)


def _filled(thumbnails: np.ndarray) -> float:
    """The share of pixels that are not plain ground. Two people can draw a few strokes much alike."""
    sample = thumbnails[:: len(thumbnails) // 500 + 1].astype(np.float32)
    differences = np.abs(sample - np.median(sample, (1, 2), keepdims=True)).max(3)
    return max(0.1, float((differences > 8).mean()))


def _nearness(vectors: np.ndarray, labels: np.ndarray) -> float:
    """Near-copies must be far closer than images of one class usually are.

    So photos that are all much alike, such as those of one product on a belt, stay separate images.
    """
    shuffled = generator(0, "pairs").permutation(len(vectors))[:20_000]
    codes = pd.factorize(labels)[0]
    grouped = shuffled[np.argsort(codes[shuffled], kind="stable")]
    within = _distances(vectors, grouped[1:], grouped[:-1])[np.diff(codes[grouped]) == 0]
    between = _distances(vectors, shuffled[1:], shuffled[:-1])
    usual_within, usual_between = (np.quantile(d, 0.75) if len(d) else 0.0 for d in (within, between))
    return float(max(0.1 * usual_within, 0.004 * usual_between, 1e-9))
