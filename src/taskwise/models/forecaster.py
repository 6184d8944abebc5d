"""What the methods that read a series' history have in common."""

import sys
from abc import abstractmethod
from statistics import NormalDist
from typing import final

import numpy as np
import torch
from torch import Tensor, nn

from taskwise.episodes import Examples
from taskwise.learners import Prediction, Predictor, Problem
from taskwise.likelihoods.number import Numeric
from taskwise.likelihoods.prediction import SCORES
from taskwise.models.method import Method
from taskwise.series.history import History, Seasons

# The mean is the average of the quantiles at evenly spaced probabilities, which this matrix interpolates.
_EVENLY = [NormalDist().inv_cdf((point + 0.5) / 100) for point in range(100)]
_INTERPOLATION = [np.interp(_EVENLY, SCORES, knot).tolist() for knot in np.eye(len(SCORES))]
_FAR = 1000  # standard deviations from zero


class Forecaster(Method):
    """Forecasts a series' quantiles from its targets and their times, and ignores every other column.

    It works in the user's units, where zero and whole numbers mean something. Values that barely vary beside
    their size, as a meter's readings do, are counted from a nearer `zero`, or they would lose their digits.

    Args:
        seasons: The lengths of the series' seasons.
        likelihood: How the targets are encoded.
    """

    has_spread = has_shape = True
    largest_support = sys.maxsize

    def __init__(self, seasons: Seasons, likelihood: Numeric) -> None:
        super().__init__()
        self.encoder, self.problem = _NoFeatures(), Problem(1, 1)
        self.seasons, self._likelihood = seasons, likelihood
        is_far = not likelihood.domain.is_bounded and abs(likelihood.mean) > _FAR * likelihood.scale
        self.zero = likelihood.mean - _FAR / 10 * likelihood.scale if is_far else 0.0

    @abstractmethod
    def read(self, history: History) -> dict[str, Tensor]:
        """Return all that `quantiles` needs of these series, in tensors that lead with the series."""

    @abstractmethod
    def quantiles(self, tensors: dict[str, Tensor], ahead: Tensor) -> Tensor:
        """Return (B, Q, KNOTS) quantiles at (B, Q) steps after each series' end, or before it if negative."""

    def history(self, support: Examples) -> History:
        """Place the support's targets on the grid of steps."""
        likelihood, targets = self._likelihood, support.targets.cpu()
        steps = (torch.zeros_like(targets) if support.times is None else support.times.cpu()).long()
        values = likelihood.domain.nearest(likelihood.decode(targets)) - self.zero
        return History.of(values, steps, support.mask.cpu(), self.seasons.memory).to(support.mask.device)

    def fit(self, support: Examples) -> Predictor:
        history = self.history(support)
        is_amount = history.is_amount & (min(self._likelihood.extremes, default=-1) >= 0)
        tensors = {"end": history.end, "is_amount": is_amount.float()}
        return Predictor.over_time(self._prediction, self.read(history) | tensors)

    def leave_one_out(self, support: Examples, asked: Tensor) -> Tensor:
        """A past step is forecast from the steps before it, so one fit serves every example."""
        return self.fit(support)(support.inputs, support.times)

    @property
    def has_closed_form(self) -> bool:
        return True

    def _prediction(self, tensors: dict[str, Tensor], features: Tensor, times: Tensor | None) -> Prediction:
        ahead = features[..., 0] if times is None else times - tensors["end"][:, None]
        quantiles, likelihood = self.quantiles(tensors, ahead.long()), self._likelihood
        values = quantiles @ quantiles.new_tensor(_INTERPOLATION)
        floor = -3e38 * (1 - tensors["is_amount"][:, None, None])
        mean = values.maximum(floor).clamp(likelihood.domain.lower, likelihood.domain.upper).mean(2)
        if likelihood.domain.lower < 0:  # otherwise the distribution cuts at the bound, after calibration
            quantiles = quantiles.maximum(floor)
        encoded = ((mean - (likelihood.mean - self.zero)) / likelihood.scale)[..., None]
        return Prediction.of_offsets(encoded, (quantiles - mean[..., None]) / likelihood.scale)


@final
class _NoFeatures(nn.Module):
    def forward(self, inputs: Tensor) -> Tensor:
        return torch.zeros_like(inputs.flatten(1)[:, :1])
