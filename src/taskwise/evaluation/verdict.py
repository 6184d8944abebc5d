"""The last sentence of an evaluation, in words that fit what was compared."""

from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Claims:
    """What may be said if the score is clearly better than the best baseline's, worse, or neither."""

    better: str
    worse: str
    unclear: str

    @classmethod
    def about(cls, method: str) -> Self:
        """The claims for a method that was compared with all that one might do in its place."""
        return cls(f"{method} helped", f"{method} did not help", f"{method} made no clear difference")

    def of(self, gain: float, ci95: float) -> str:
        """The claim for this paired gain over the best baseline, with this half-width."""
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
