"""Scoring a model and its baselines on held-out episodes, with confidence intervals."""

from taskwise.evaluation.intervals import Estimate, estimate
from taskwise.evaluation.result import Evaluation

__all__ = ["Estimate", "Evaluation", "estimate"]
