"""A table's columns beside what boosted trees, pooled over tasks, predict from them."""

from typing import Any, final

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from taskwise.errors import TaskwiseError

_FOLDS = 3


@final
class Trees(nn.Module):
    """Trees are grown by `grow` and then fixed. They are held as complete trees in tensors, to export."""

    columns: Tensor
    thresholds: Tensor
    leaves: Tensor

    def __init__(self, shape: tuple[int, ...], count: PositiveInt = 100, depth: PositiveInt = 4) -> None:
        super().__init__()
        if len(shape) != 1:
            raise TaskwiseError(
                "The trees encoder takes the rows of a table. Use --encoder conv4 for images."
            )
        self.depth = depth
        self.register_buffer("columns", torch.zeros(count, 2**depth - 1, dtype=torch.long))
        self.register_buffer("thresholds", torch.zeros(count, 2**depth - 1))
        self.register_buffer("leaves", torch.zeros(count, 2**depth))

    def forward(self, inputs: Tensor) -> Tensor:
        count, inner = self.columns.shape
        trees = torch.arange(count, device=inputs.device)
        nodes = torch.zeros_like(inputs[:, :1], dtype=torch.long).expand(-1, count)
        for _ in range(self.depth):
            places = trees * inner + nodes
            right = inputs.gather(1, self.columns.flatten()[places]) > self.thresholds.flatten()[places]
            nodes = 2 * nodes + 1 + right.long()
        predicted = self.leaves.flatten()[trees * (inner + 1) + nodes - inner].sum(1, keepdim=True)
        return torch.cat([inputs, predicted], 1)

    def grow(self, inputs: np.ndarray, targets: np.ndarray, tasks: np.ndarray) -> np.ndarray:
        """Fit the trees, and return features to train on, in which no task is predicted by its own rows."""
        from sklearn.ensemble import HistGradientBoostingRegressor

        def boosted(rows: np.ndarray) -> Any:
            model = HistGradientBoostingRegressor(
                max_iter=len(self.leaves), max_depth=self.depth, early_stopping=False, random_state=0
            )
            return model.fit(inputs[rows], targets[rows])

        standard = (targets - targets.mean()) / (targets.std() or 1)
        targets, predicted = standard.astype(np.float64), np.zeros(len(inputs), np.float32)
        for fold in np.unique(tasks % _FOLDS) if tasks.max() else ():
            held = tasks % _FOLDS == fold
            predicted[held] = boosted(~held).predict(inputs[held])
        for tree, (predictor,) in enumerate(boosted(np.arange(len(inputs)))._predictors):
            self._store(tree, predictor.nodes)
        return np.column_stack([inputs, predicted])

    def _store(self, tree: int, nodes: np.ndarray) -> None:
        """A leaf above the last level is its own two children."""
        levels = [np.zeros(1, int)]
        for _ in range(self.depth):
            level = nodes[levels[-1]]
            children = [np.where(level["is_leaf"], levels[-1], level[side]) for side in ("left", "right")]
            levels.append(np.stack(children, 1).ravel())
        inner = nodes[np.concatenate(levels[:-1])]
        self.columns[tree] = torch.from_numpy(inner["feature_idx"].astype(np.int64))
        self.thresholds[tree] = torch.from_numpy(inner["num_threshold"].astype(np.float32))
        self.leaves[tree] = torch.from_numpy(nodes["value"][levels[-1]].astype(np.float32))
