"""Gradient boosting with a random intercept for each task, stopped early on held-out rows.

The trees are symmetric: all nodes of a level share one split.
"""

from typing import final

import numpy as np
import torch
from torch import Tensor, nn

from taskwise.compute.randomness import generator
from taskwise.encoders.grown import TrainingRows, take_stored_sizes
from taskwise.solvers.boosting import Binned, Tree, grow_tree
from taskwise.solvers.effects import less_task_means

_RATE = 0.25
_PATIENCE = 6  # rounds without a gain, after which boosting ends
_MOST_ROWS, _MOST_COLUMNS = 8000, 10  # the size of the random sample that one tree is grown on
_CHUNK = 2048  # rows that are applied at once, to stay in cache


@final
class Forest(nn.Module):
    """The mean of one booster for each fold, each grown on the other folds, as in GPBoost (Sigrist, 2022).

    Args:
        outputs: How many numbers a leaf holds.
        rounds: The most trees in a booster.
        depth: The levels of a tree.
    """

    columns: Tensor
    thresholds: Tensor
    leaves: Tensor

    def __init__(self, outputs: int, rounds: int, depth: int) -> None:
        super().__init__()
        self._rounds = rounds
        self.register_buffer("columns", torch.zeros(depth, 1, dtype=torch.long))
        self.register_buffer("thresholds", torch.zeros(depth, 1))
        self.register_buffer("leaves", torch.zeros(1, 2**depth, outputs))
        self.register_load_state_dict_pre_hook(take_stored_sizes)

    def forward(self, inputs: Tensor) -> Tensor:
        """(n, outputs) for (n, d) inputs."""
        chunks = [inputs] if torch.compiler.is_exporting() else inputs.split(_CHUNK)
        return torch.cat([self._apply_trees(chunk) for chunk in chunks])

    def _apply_trees(self, inputs: Tensor) -> Tensor:
        """Each row's leaf is counted in floats and in place, which is four times as fast as in integers."""
        by_column, leaf = inputs.detach().T.contiguous(), inputs.new_zeros(())
        for columns, thresholds in zip(self.columns, self.thresholds, strict=True):
            leaf = by_column.index_select(0, columns).gt_(thresholds[:, None]).add_(leaf, alpha=2)
        trees, leaves, outputs = self.leaves.shape
        places = leaf.int() + leaves * torch.arange(trees, device=inputs.device, dtype=torch.int32)[:, None]
        values = self.leaves.flatten(0, 1).T.index_select(1, places.flatten())
        return values.view(outputs, trees, -1).sum(1).T

    def grow(self, rows: TrainingRows, residuals: list[np.ndarray], task_shrinkage: float) -> np.ndarray:
        """Boost, and return the (n, outputs) predictions for each row by the booster that never saw its fold.

        Args:
            rows: The training rows.
            residuals: For each fold's booster, (n, outputs) the residuals that it is to fit.
            task_shrinkage: As in `Effects`.
        """
        binned, draws = Binned.of(rows.inputs), generator("forest")
        held = [rows.folds == fold for fold in range(len(residuals))]
        fitted = [np.zeros_like(start) for start in residuals]
        trees: list[Tree] = []
        lowest, kept, out_of_fold = np.inf, 0, np.zeros_like(fitted[0])
        for done in range(self._rounds + 1):
            left = [start - explained for start, explained in zip(residuals, fitted, strict=True)]
            pairs = list(zip(left, held, strict=True))
            loss = sum(_squared_error(part[unseen], rows, unseen, task_shrinkage) for part, unseen in pairs)
            if loss < 0.999 * lowest:
                lowest, kept = loss, done
                out_of_fold = np.stack(fitted)[rows.folds, np.arange(len(rows.folds))]
            if done in (self._rounds, kept + _PATIENCE):
                break
            for fold, (part, unseen) in enumerate(pairs):
                seen = np.flatnonzero(~unseen)
                part[seen] = less_task_means(
                    part[seen], rows.tasks[seen], task_shrinkage, rows.weights_of(seen)
                )
                some = draws.permutation(seen)[: min(int(0.8 * len(seen)) + 1, _MOST_ROWS)]
                columns = draws.permutation(len(binned.codes))[:_MOST_COLUMNS]
                trees.append(
                    grow_tree(
                        binned, part, some, columns, len(self.columns), symmetric=True, weights=rows.weights
                    )
                )
                fitted[fold] += _RATE * trees[-1].predicted
        if kept:
            self._store(trees[: kept * len(held)], _RATE / len(held))
        return out_of_fold

    def _store(self, trees: list[Tree], weight: float) -> None:
        self.columns = self.columns.new_tensor(np.hstack([tree.columns for tree in trees]))
        self.thresholds = self.thresholds.new_tensor(np.hstack([tree.thresholds for tree in trees]))
        self.leaves = self.leaves.new_tensor(weight * np.stack([tree.leaves for tree in trees]))


def _squared_error(residuals: np.ndarray, rows: TrainingRows, kept: np.ndarray, shrinkage: float) -> float:
    """Sum the weighted squares of what their tasks' intercepts leave of the `kept` rows' residuals."""
    weights = rows.weights_of(kept)
    squares = (less_task_means(residuals, rows.tasks[kept], shrinkage, weights) ** 2).sum(1)
    return float(squares.sum() if weights is None else squares @ weights)
