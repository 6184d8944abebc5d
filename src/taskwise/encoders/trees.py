"""An encoder that appends to a row the prediction of boosted trees, fitted on all tasks together."""

from typing import final

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from taskwise.encoders.grown import Grown, TrainingRows
from taskwise.errors import TaskwiseError
from taskwise.solvers.boosting import Binned, Tree, grow_tree

_RATE = 0.1


@final
class Trees(Grown):
    """Least-squares boosting that ignores the tasks. The trees are stored as tensors, so they export.

    Args:
        shape: The shape of one input, which is a row.
        count: How many trees there are.
        depth: The levels of each.
    """

    columns: Tensor
    thresholds: Tensor
    leaves: Tensor

    def __init__(self, shape: tuple[int, ...], count: PositiveInt = 100, depth: PositiveInt = 4) -> None:
        super().__init__()
        if len(shape) != 1:
            raise TaskwiseError(
                "The trees encoder takes the rows of a table. Use --encoder conv4 for images."
            )
        self.depth, self.rest = depth, nn.Identity()
        self.register_buffer("columns", torch.zeros(count, 2**depth - 1, dtype=torch.long))
        self.register_buffer("thresholds", torch.zeros(count, 2**depth - 1))
        self.register_buffer("leaves", torch.zeros(count, 2**depth))

    def forward(self, inputs: Tensor) -> Tensor:
        """(n, d + 1) for (n, d) inputs."""
        count, inner = self.columns.shape
        trees = torch.arange(count, device=inputs.device)
        nodes = torch.zeros_like(inputs[:, :1], dtype=torch.long).expand(-1, count)
        for _ in range(self.depth):
            places = trees * inner + nodes
            right = inputs.gather(1, self.columns.flatten()[places]) > self.thresholds.flatten()[places]
            nodes = 2 * nodes + 1 + right.long()
        predicted = self.leaves.flatten()[trees * (inner + 1) + nodes - inner].sum(1, keepdim=True)
        return torch.cat([inputs, predicted], 1)

    def grow(self, rows: TrainingRows) -> np.ndarray:
        """Fit the trees, and return the inputs followed by their out-of-fold predictions."""
        binned, targets = Binned.of(rows.inputs), rows.targets[:, None].astype(np.float64)
        targets = (targets - targets.mean()) / (targets.std() or 1)
        out_of_fold = np.zeros_like(targets, np.float32)
        for fold in np.unique(rows.folds) if rows.folds.any() else ():
            held = rows.folds == fold
            out_of_fold[held] = self._boosted(binned, targets, np.flatnonzero(~held), rows.weights)[1][held]
        for place, tree in enumerate(
            self._boosted(binned, targets, np.arange(len(targets)), rows.weights)[0]
        ):
            self.columns[place] = torch.from_numpy(np.concatenate(tree.columns))
            self.thresholds[place] = torch.from_numpy(np.concatenate(tree.thresholds))
            self.leaves[place] = torch.from_numpy(_RATE * tree.leaves[:, 0])
        return np.hstack([rows.inputs, out_of_fold])

    def _boosted(
        self, binned: Binned, targets: np.ndarray, rows: np.ndarray, weights: np.ndarray | None
    ) -> tuple[list[Tree], np.ndarray]:
        """The trees that are grown on these rows, and their prediction for every row."""
        trees, predicted, columns = [], np.zeros_like(targets), np.arange(len(binned.codes))
        for _ in self.leaves:
            trees.append(grow_tree(binned, targets - predicted, rows, columns, self.depth, weights=weights))
            predicted += _RATE * trees[-1].predicted
        return trees, predicted
