"""Regression trees on binned columns, grown a level at a time, for gradient boosting.

scikit-learn's histogram trees cannot be read out through its public interface, and its other trees are ten
times slower. These also take residuals from the caller, who may first remove what each task explains.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

_BINS = 128
_PRIOR_ROWS = 8.0  # a leaf is shrunk as if it had this many more rows, all with a residual of 0


@dataclass(frozen=True)
class Binned:
    """Inputs in which each value is replaced by the number of its quantile bin.

    Attributes:
        codes: (d, n) for each column and row, how many of the column's edges lie below the value.
        edges: (d, bins) ascending, and padded with a number that no value exceeds.
    """

    codes: np.ndarray
    edges: np.ndarray

    @classmethod
    def of(cls, inputs: np.ndarray) -> Self:
        """Bin (n, d) inputs. Each edge lies halfway between two values that occur."""
        edges = np.full((inputs.shape[1], _BINS), np.finfo(np.float32).max, np.float32)
        for column, values in enumerate(inputs.T):
            distinct = np.unique(values)
            lower = np.arange(len(distinct) - 1)
            if len(distinct) > _BINS:
                quantiles = np.quantile(values, np.arange(1, _BINS) / _BINS, method="lower")
                lower = np.intersect1d(np.searchsorted(distinct, quantiles), lower)
            edges[column, : len(lower)] = (distinct[lower] + distinct[lower + 1]) / 2
        return cls(np.stack([np.searchsorted(*pair) for pair in zip(edges, inputs.T, strict=True)]), edges)


@dataclass(frozen=True)
class Tree:
    """A complete tree. At each level, node i has the children 2i and, above its threshold, 2i + 1.

    Attributes:
        columns: For each level, the column that each of its nodes splits on.
        thresholds: For each level, the value at which each of its nodes splits.
        leaves: (2 ** depth, outputs) what each leaf predicts.
        predicted: (n, outputs) that prediction for every row, whether or not the tree was grown on it.
    """

    columns: list[np.ndarray]
    thresholds: list[np.ndarray]
    leaves: np.ndarray
    predicted: np.ndarray


def grow_tree(
    binned: Binned,
    residuals: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    depth: int,
    symmetric: bool = False,
    weights: np.ndarray | None = None,
) -> Tree:
    """Grow a regression tree, choosing each split to reduce the residuals' sum of squares the most.

    Args:
        binned: The inputs.
        residuals: (n, outputs). With several outputs, splits follow their first principal component.
        rows: The rows to grow on.
        columns: The columns that may be split on.
        depth: The number of levels.
        symmetric: All nodes of a level share one split, as in CatBoost. Such a tree is quicker to apply.
        weights: (n,) how much each row counts, with a mean of about 1.
    """
    residuals, width = residuals[rows], len(columns) * _BINS
    if weights is not None:
        weights = weights[rows]
        residuals = residuals * weights[:, None]
    leading = residuals @ np.linalg.eigh(residuals.T @ residuals).eigenvectors[:, -1]
    cells = binned.codes[columns][:, rows] + _BINS * np.arange(len(columns))[:, None]
    repeated = [None if each is None else np.tile(each, len(columns)) for each in (leading, weights)]
    all_rows = np.arange(binned.codes.shape[1])
    nodes, split_on, thresholds = np.zeros_like(all_rows), [], []
    for level in range(depth):
        places, shape = (cells + width * nodes[rows]).ravel(), (2**level, len(columns), _BINS)
        sums, counts = (
            np.bincount(places, each, width << level).reshape(shape).cumsum(2, np.float32)
            for each in repeated
        )
        gains = sums**2 / (counts + _PRIOR_ROWS)
        gains += (sums[..., -1:] - sums) ** 2 / (counts[..., -1:] - counts + _PRIOR_ROWS)
        gains = gains.reshape(-1, width)
        which, edge = np.divmod((gains.sum(0, keepdims=True) if symmetric else gains).argmax(1), _BINS)
        split_on.append(columns[which])
        thresholds.append(binned.edges[columns[which], edge])
        values = binned.codes[split_on[-1][0]] if symmetric else binned.codes[split_on[-1][nodes], all_rows]
        nodes = 2 * nodes + (values > (edge[0] if symmetric else edge[nodes]))
    sums = np.stack([np.bincount(nodes[rows], output, 2**depth) for output in residuals.T], 1)
    leaves = sums / (np.bincount(nodes[rows], weights, 2**depth)[:, None] + _PRIOR_ROWS)
    return Tree(split_on, thresholds, leaves, leaves[nodes])
