"""A prediction as a distribution."""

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
        """The same prediction on the CPU."""
        return Prediction(self.mean.cpu(), None if self.spread is None else self.spread.cpu())


def spread_score(squared_errors: Tensor, spread: Tensor) -> Tensor:
    """A proper scoring rule for a mean and a spread together, in the target's units.

    Its expectation is least at the true mean and the true deviation, whatever the distribution, and is then
    that deviation. A log-density would let the mean ignore every row whose spread is large; here such a row
    is discounted by its spread, and not by its variance (compare Seitzer and others, 2022).
    """
    return (squared_errors / spread + spread) / 2
