"""Scoring on held-out episodes: intervals, baselines and calibration."""

from taskwise.evaluation.intervals import Estimate, estimate
from taskwise.evaluation.result import Evaluation
from taskwise.uncertainty.calibration import Calibration

__all__ = ["Calibration", "Estimate", "Evaluation", "estimate"]
