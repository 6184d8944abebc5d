"""Generalisation bounds: those of the two papers, one from held-out tasks, and their measured inputs."""

from taskwise.theory import chen, shu
from taskwise.theory.held_out import held_out_bound

__all__ = ["chen", "held_out_bound", "shu"]
