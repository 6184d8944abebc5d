"""Scoring on held-out episodes: scores with their intervals, beside baselines."""

from taskwise.evaluation.intervals import Estimate, estimate
from taskwise.evaluation.result import Evaluation

__all__ = ["Estimate", "Evaluation", "estimate"]
