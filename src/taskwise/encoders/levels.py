"""An effect for each value of a column whose values recur across tasks: a student, a variety, a day."""

from typing import final

import numpy as np
import torch
from torch import Tensor, nn

from taskwise.encoders.grown import take_stored_sizes

_FEWEST_LEVELS = 4
_TOLERANCE = 1e-5  # values this near are one level, as another runtime may round them differently
_PADDING = float(np.finfo(np.float32).max)  # above every level, so that a padded column stays sorted


def recurring(values: np.ndarray, tasks: np.ndarray) -> bool:
    """Whether a column has at least four values, which occur in 1.5 tasks or more on average."""
    levels, codes = np.unique_inverse(values)
    pairs = len(np.unique(tasks * len(levels) + codes))
    return len(levels) >= _FEWEST_LEVELS and pairs >= 1.5 * len(levels)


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
        """(n, outputs) for (n, d) inputs. The search is a bisection written out, as ONNX has none."""
        count, length = self.values.shape
        asked, values = inputs.index_select(1, self.columns), self.values.flatten()
        places = torch.zeros_like(asked, dtype=torch.long) + length * torch.arange(count, device=asked.device)
        for power in reversed(range(length.bit_length() - 1)):
            places = places + (values[places + 2**power] <= asked + _TOLERANCE) * 2**power
        known = (values[places] - asked).abs() <= _TOLERANCE
        return (self.effects.flatten(0, 1)[places] * known[..., None]).sum(1)

    def hold(self, columns: list[int], values: list[np.ndarray], effects: list[np.ndarray]) -> None:
        """Store, for each of these columns, its ascending values and their (values, outputs) effects."""
        if not columns:
            return
        length = 1 << (max(map(len, values)) - 1).bit_length()
        self.columns = self.columns.new_tensor(columns)
        self.values = self.values.new_full((len(columns), length), _PADDING)
        self.effects = self.effects.new_zeros(len(columns), length, self.effects.shape[2])
        for place, (levels, effect) in enumerate(zip(values, effects, strict=True)):
            self.values[place, : len(levels)] = torch.from_numpy(levels)
            self.effects[place, : len(levels)] = torch.from_numpy(effect)
