"""The logarithmic scale for amounts, on which a small task counts as much as a large one."""

from typing import final

import numpy as np
import torch
from torch import Tensor, nn

from taskwise.likelihoods.prediction import Prediction

_CEILINGS = (1.0, 2.0)  # the variance that counts towards a mean, and towards a spread, levels off here
_MOST_LOG = 30.0  # keeps a mean and its square finite in single precision


@final
class LogScale(nn.Module):
    """Maps an amount y to z = (log(y + offset) − centre) / width, and a prediction of z to one of y."""

    constants: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("constants", torch.tensor([1.0, 0.0, 1.0]))

    def measure(self, amounts: np.ndarray) -> None:
        """Set the constants, so that these amounts are standardised.

        If there are zeros, the offset is a small amount that does occur, such as a count of 1. Otherwise it
        is too small to matter, and only keeps a later zero finite.
        """
        positive = amounts[amounts > 0].astype(float) if amounts.any() else np.ones(1)
        offset = 0.1 * positive.min() if amounts.all() else np.quantile(positive, 0.05)
        logs = np.log(amounts + offset)
        self.constants.copy_(torch.tensor([offset, logs.mean(), logs.std() or 1.0]))

    def forward(self, amounts: Tensor) -> Tensor:
        offset, centre, width = self.constants.to(amounts.device)
        return ((amounts.clamp_min(0) + offset).log() - centre) / width

    def amounts(self, values: Tensor) -> Tensor:
        """Return the amounts that have these values of z."""
        offset, centre, width = self.constants.to(values.device)
        return (centre + width * values).clamp_max(_MOST_LOG).exp() - offset

    def inverse(self, prediction: Prediction) -> Prediction:
        """Return the mean and the spread of the lognormal distribution that a prediction of z stands for.

        A variance v of the logarithm lifts the mean by the factor exp(v / 2). Where v is large, that factor
        comes from a far tail that no table could confirm, so the v that counts for it levels off.
        """
        assert prediction.spread is not None
        offset, centre, width = self.constants.to(prediction.mean.device)
        variance = (width * prediction.spread).square()
        lift, growth = (variance / (1 + (variance / top).square()).sqrt() / 2 for top in _CEILINGS)
        mean = (centre + width * prediction.mean[..., 0] + lift).clamp_max(_MOST_LOG).exp()
        spread = mean * (2 * growth.exp() * growth.sinh()).sqrt()  # √(eᵛ − 1), also where v is tiny
        return Prediction((mean - offset).clamp_min(0)[..., None], spread)
