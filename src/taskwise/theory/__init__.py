"""The papers' bounds as functions, a bound from held-out tasks, and their ingredients measured on a run."""

from taskwise.theory import chen, shu
from taskwise.theory.held_out import held_out_bound

__all__ = ["chen", "held_out_bound", "shu"]
