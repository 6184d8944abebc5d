"""What a learner predicts, before calibration."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Prediction:
    """What a predictor says about some queries, on the scale that it was fitted on.

    Attributes:
        mean: (..., outputs) numbers or logits.
        spread: (...) how far each number is expected to lie from the truth, or None from a learner that
            cannot say. Only its proportions matter to intervals, as calibration sets the factor on it.
    """

    mean: Tensor
    spread: Tensor | None = None

    def cpu(self) -> "Prediction":
        """Return the same prediction on the CPU."""
        return Prediction(self.mean.cpu(), None if self.spread is None else self.spread.cpu())
