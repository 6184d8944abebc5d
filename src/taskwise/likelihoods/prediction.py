"""What a learner predicts, before calibration."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import torch
from torch import Tensor

KNOTS = (0.005, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.975, 0.995)
"""The probabilities at which a forecaster gives quantiles. `SCORES` are the standard normal's there."""

SCORES = tuple(NormalDist().inv_cdf(probability) for probability in KNOTS)


@dataclass(frozen=True)
class Prediction:
    """What a predictor says about some queries, on the scale that it was fitted on.

    Attributes:
        mean: (..., outputs) numbers or logits.
        spread: (...) how far each number is expected to lie from the truth, or None from a learner that
            cannot say. Only its proportions matter to intervals, as calibration sets the factor on it.
        shape: (..., KNOTS) each number's quantiles less its mean, in spreads, if the method gives any.
    """

    mean: Tensor
    spread: Tensor | None = None
    shape: Tensor | None = None

    @classmethod
    def of_offsets(cls, mean: Tensor, offsets: Tensor) -> "Prediction":
        """Make a prediction from the means, and the (..., KNOTS) quantiles less those."""
        spread = ((offsets[..., -1] - offsets[..., 0]) / (SCORES[-1] - SCORES[0])).clamp_min(1e-20)
        return cls(mean, spread, offsets / spread[..., None])

    @property
    def offsets(self) -> Tensor:
        """The (..., KNOTS) quantiles less the mean. Without a shape they are a normal distribution's."""
        assert self.spread is not None
        return self.spread[..., None] * (self.spread.new_tensor(SCORES) if self.shape is None else self.shape)

    def cpu(self) -> "Prediction":
        """Return the same prediction on the CPU."""
        return Prediction(
            self.mean.cpu(), *(None if part is None else part.cpu() for part in (self.spread, self.shape))
        )


def offsets_of(predictions: Sequence[Prediction]) -> list[Tensor]:
    """Return each prediction's `offsets`. One without a spread gets the mean of those that have a shape."""
    usual = torch.stack([each.offsets for each in predictions if each.shape is not None]).mean(0)
    return [usual if each.spread is None else each.offsets for each in predictions]
