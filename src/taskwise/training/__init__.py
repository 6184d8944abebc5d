"""The training loop, and the jobs that it runs."""

from taskwise.training.episodic import Episodic
from taskwise.training.loop import Job, Outcome, Plan, train
from taskwise.training.optimiser import Optimiser
from taskwise.training.ranks import ALONE, Ranks

__all__ = ["ALONE", "Episodic", "Job", "Optimiser", "Outcome", "Plan", "Ranks", "train"]
