"""Codes such as -999 in a graph's inputs."""

import numpy as np
import torch
from torch import Tensor

from taskwise.data.wild import are_codes

_NINES = np.array([sign * (10**n - last) for sign in (1, -1) for n in range(1, 9) for last in (1, 0.1, 0.01)])


def without_codes(cells: Tensor, low: float, high: float) -> Tensor:
    """Replace with NaN the (batch,) values that `are_codes` takes for codes beside this range."""
    codes = torch.tensor(_NINES[are_codes(_NINES, low, high)], dtype=torch.float32)
    return cells.masked_fill((cells.float()[:, None] == codes).any(1), torch.nan) if len(codes) else cells
