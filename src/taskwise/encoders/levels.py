"""An effect for each value of a column whose values recur across tasks: a student, a variety, a day."""

from typing import final

import numpy as np
import torch
from torch import Tensor, nn

from taskwise.encoders.grown import take_stored_sizes

FEWEST_LEVELS = 4
TOLERANCE = 1e-5  # values this near are one level, as another runtime may round them differently
_PADDING = float(np.finfo(np.float32).max)  # above every level, so that a padded column stays sorted


def recurring(values: np.ndarray, tasks: np.ndarray) -> bool:
    """Whether a column has at least four values, which occur in 1.5 tasks or more on average."""
    levels, codes = np.unique_inverse(values)
    pairs = len(np.unique(tasks * len(levels) + codes))
    return len(levels) >= FEWEST_LEVELS and pairs >= 1.5 * len(levels)


@final
class Levels(nn.Module):
    """Sums the random effects of a row's values in some columns. An unseen value has an effect of 0.

    Args:
        outputs: How many numbers an effect has.
    """

    columns: Tensor
    values: Tensor
    effects: Tensor

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.register_buffer("columns", torch.zeros(1, dtype=torch.long))
        self.register_buffer("values", torch.zeros(1, 1))
        self.register_buffer("effects", torch.zeros(1, 1, outputs))
        self.register_load_state_dict_pre_hook(take_stored_sizes)

    def forward(self, inputs: Tensor) -> Tensor:
        """(n, outputs) for (n, d) inputs."""
        asked = inputs.index_select(1, self.columns)
        places = places_in(self.values, asked)
        known = (self.values.flatten()[places] - asked).abs() <= TOLERANCE
        return (self.effects.flatten(0, 1)[places] * known[..., None]).sum(1)

    def hold(self, columns: list[int], values: list[np.ndarray], effects: list[np.ndarray]) -> None:
        """Store, for each of these columns, its ascending values and their (values, outputs) effects."""
        if not columns:
            return
        self.columns, self.values = self.columns.new_tensor(columns), padded(values).to(self.values)
        self.effects = self.effects.new_zeros(*self.values.shape, self.effects.shape[2])
        for place, effect in enumerate(effects):
            self.effects[place, : len(effect)] = torch.from_numpy(effect)


def padded(values: list[np.ndarray]) -> Tensor:
    """Stack ascending values as the rows of a table for `places_in`, whose width is a power of two."""
    table = torch.full((len(values), 1 << (max(map(len, values)) - 1).bit_length()), _PADDING)
    for place, row in enumerate(values):
        table[place, : len(row)] = torch.from_numpy(row)
    return table


def places_in(table: Tensor, asked: Tensor) -> Tensor:
    """Find (n, c) values, each in its own one of a table's c rows, and return their places in the flat table.

    A value that is not there gets the place of the next lower one, or else its row's first. The search is a
    bisection written out, as ONNX has none.
    """
    (count, length), values = table.shape, table.flatten()
    places = torch.zeros_like(asked, dtype=torch.long) + length * torch.arange(count, device=asked.device)
    for power in reversed(range(length.bit_length() - 1)):
        places = places + (values[places + 2**power] <= asked + TOLERANCE) * 2**power
    return places
