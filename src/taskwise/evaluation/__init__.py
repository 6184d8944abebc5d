"""Scoring on held-out episodes: intervals, baselines and calibration."""

from taskwise.evaluation.calibration import Calibration
from taskwise.evaluation.intervals import Estimate, estimate
from taskwise.evaluation.result import Evaluation

__all__ = ["Calibration", "Estimate", "Evaluation", "estimate"]
