"""The curves that all tasks share, as a layer that reads them off at a row's values."""

from typing import final

import numpy as np
import torch
from torch import Tensor, nn

from taskwise.encoders.grown import TrainingRows, take_stored_sizes
from taskwise.encoders.levels import FEWEST_LEVELS, TOLERANCE, padded, places_in, recurring
from taskwise.solvers.curves import Backfitting, Curve, Knots

_KNOTS = 64  # in a column whose values do not recur; in one whose values do, each is a knot


@final
class Curves(nn.Module):
    """Sums some `Curve`s. Between knots a curve is a straight line, and beyond them it is flat.

    Off its knots it is also multiplied by its `bridge`, 2√ρ / (1 + ρ). That gives the posterior mean halfway
    between two knots whose prior correlation is ρ, and so 0 for an unseen value of a category.
    """

    columns: Tensor
    times: Tensor
    bridges: Tensor
    values: Tensor
    heights: Tensor
    slopes: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("columns", "times"):
            self.register_buffer(name, torch.zeros(1, dtype=torch.long))
        self.register_buffer("bridges", torch.zeros(1))
        for name in ("values", "heights", "slopes"):
            self.register_buffer(name, torch.zeros(1, 1))
        self.register_load_state_dict_pre_hook(take_stored_sizes)

    def forward(self, inputs: Tensor) -> Tensor:
        """(n, 1) for (n, d) inputs."""
        asked = inputs.index_select(1, self.columns)
        places = places_in(self.values, asked)
        beyond = asked - self.values.flatten()[places]
        heights = self.heights.flatten()[places] + self.slopes.flatten()[places] * beyond.clamp_min(0)
        heights = heights.where(beyond.abs() <= TOLERANCE, heights * self.bridges)
        times = nn.functional.pad(inputs, (0, 1), value=1.0).index_select(1, self.times)
        return (heights * times).sum(1, keepdim=True)

    def grow(
        self, rows: TrainingRows, residuals: list[np.ndarray], task_shrinkage: float
    ) -> list[np.ndarray]:
        """Fit the curves without each fold and then to all rows, and return each fit's (n, 1) sums of them.

        Args:
            rows: The training rows, in folds of whole tasks.
            residuals: For each of those fits, (n, 1) the residuals that it is to explain.
            task_shrinkage: As in `Effects`.
        """
        knots = [
            Knots.of(rows.inputs, column, len(values) if recurring(values, rows.tasks) else _KNOTS)
            for column, values in enumerate(rows.inputs.T)
        ]
        fits = Backfitting(
            rows.inputs, np.hstack(residuals), rows.tasks, rows.folds, task_shrinkage, rows.weights
        )
        self._hold(fits.grow([each for each in knots if len(each.values) >= FEWEST_LEVELS]).curves)
        return np.hsplit(fits.fitted, len(residuals))

    def _hold(self, curves: list[Curve]) -> None:
        """Store the curves as the fit to all rows has them."""
        if not curves:
            return
        self.columns = self.columns.new_tensor([curve.knots.column for curve in curves])
        self.times = self.times.new_tensor([curve.times for curve in curves])
        correlations = self.bridges.new_tensor([curve.prior[0] for curve in curves])
        self.bridges = 2 * correlations.sqrt() / (1 + correlations)
        self.values = padded([curve.knots.values for curve in curves]).to(self.values)
        self.heights, self.slopes = torch.zeros_like(self.values), torch.zeros_like(self.values)
        for place, curve in enumerate(curves):
            heights = curve.heights[-1]
            slopes = np.diff(heights) / np.diff(curve.knots.values)
            self.heights[place, : len(heights)] = torch.from_numpy(heights)
            self.slopes[place, : len(slopes)] = torch.from_numpy(slopes)
