"""How a row's error depends on its weight.

A rate that was measured over little exposure is noisier than one measured over much. A survey weight says
nothing about the noise. Held-out errors show which of the two a table's weights are.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from taskwise.likelihoods.distribution import LEVEL

_SHARES = np.append(0, 1 / (1 + np.logspace(-3, 3, 25)))
_BY_CHANCE = 4.0  # a gain in log-likelihood that weights with no effect hardly ever reach


class Exposure(BaseModel, frozen=True):
    """Multiplies the spread of a row of weight w by √(1 − share + share / w), where the mean weight is 1.

    Attributes:
        share: How much of the error's variance at the mean weight is noise that falls with the weight.
        unknown: The factor for a row without a weight, at which the usual interval covers all rows together.
    """

    share: float = 0.0
    unknown: float = 1.0

    @classmethod
    def of(cls, errors: np.ndarray, weights: np.ndarray) -> Self:
        """Maximise the Laplace likelihood of these sizes of errors, which is robust to a few large ones."""
        if not errors.any():
            return cls()
        factors = np.sqrt(1 - _SHARES[:, None] + _SHARES[:, None] / weights)
        losses = np.log((errors / factors).mean(1)) + np.log(factors).mean(1)
        best = losses.argmin()
        plain, explained = np.quantile([errors, errors / factors[best]], LEVEL, axis=1)
        if len(errors) * (losses[0] - losses[best]) < _BY_CHANCE or not explained:
            return cls()
        return cls(share=_SHARES[best], unknown=plain / explained)


def exposure_factor(by_size: Sequence[Exposure], sizes: Tensor, weights: Tensor | None) -> Tensor:
    """Return the factor on the spread of rows with these positions in `by_size`. A weight may be NaN."""
    share = torch.tensor([each.share for each in by_size], dtype=torch.float64)[sizes]
    unknown = torch.tensor([each.unknown for each in by_size], dtype=torch.float64)[sizes]
    return unknown if weights is None else (1 - share + share / weights).sqrt().where(weights > 0, unknown)
