"""The wording of an evaluation's verdict, which depends on what was trained and compared."""

from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Claims:
    """How the verdict begins if the score is clearly better than the best baseline's, worse, or neither."""

    better: str
    worse: str
    unclear: str

    @classmethod
    def about(cls, method: str) -> Self:
        """Return the usual claims: that `method` helped, did not help, or made no clear difference."""
        return cls(f"{method} helped", f"{method} did not help", f"{method} made no clear difference")

    def of(self, gain: float, ci95: float) -> str:
        """Return the claim for this paired gain over the best baseline, whose 95% half-width is `ci95`."""
        return self.better if gain > ci95 else self.worse if gain < -ci95 else self.unclear


META_LEARNING, TRAINING = Claims.about("Meta-learning"), Claims.about("Training")
UNTRAINED = Claims(
    "The encoder, with no training here, beat the baselines",
    "The encoder, with no training here, lost to a baseline",
    "The encoder, with no training here, was level with a baseline",
)
WITHOUT_POOLED = Claims(
    "With no pooled model to compare, the run beat only the per-task baselines",
    META_LEARNING.worse,
    META_LEARNING.unclear,
)
