"""A bound that is not vacuous, because it uses tasks that training never saw."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import rel_entr


def held_out_bound(
    losses: ArrayLike, bound: float, tasks: ArrayLike | None = None, delta: float = 0.05
) -> float:
    """With probability 1 − δ, the expected loss on a new task, clipped at `bound`, is at most this.

    Episodes of one task count once, as their mean. This is Hoeffding's (1963) Theorem 1 in its
    relative-entropy form, which is never wider than mean + M √(ln(1/δ) / 2n).

    Args:
        losses: One for each held-out episode.
        tasks: The task that each was drawn from. By default each is a task of its own.
    """
    shares = np.clip(np.asarray(losses, float) / bound, 0, 1)
    if tasks is not None:
        which = np.unique_inverse(np.asarray(tasks)).inverse_indices
        shares = np.bincount(which, shares) / np.bincount(which)
    return bound * _upper(float(shares.mean()), len(shares), delta)


def held_out_class_bound(errors: ArrayLike, classes: int, ways: int, delta: float = 0.05) -> float:
    """The same for error rates on episodes that share a few held-out classes.

    The mean over all sets of `ways` classes is a U-statistic, worth ⌊classes / ways⌋ independent tasks
    (Hoeffding, section 5). Half of δ goes to having scored only some of those episodes.
    """
    rates = np.asarray(errors, float)
    return _upper(_upper(float(rates.mean()), len(rates), delta / 2), max(classes // ways, 1), delta / 2)


def _upper(mean: float, count: int, delta: float) -> float:
    """The largest p with count · KL(mean ‖ p) ≤ ln(1/δ)."""

    def excess(p: float) -> float:
        return float(rel_entr(mean, p) + rel_entr(1 - mean, 1 - p)) - math.log(1 / delta) / count

    top = 1 - 1e-12
    return 1.0 if not mean < top or excess(top) < 0 else float(brentq(excess, mean, top))
