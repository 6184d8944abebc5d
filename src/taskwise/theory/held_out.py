"""Bounds on the expected loss from tasks that training never saw. These are tight enough to be useful."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import rel_entr


def held_out_bound(
    losses: ArrayLike, bound: float, tasks: ArrayLike | None = None, delta: float = 0.05
) -> float:
    """Return a bound that the expected clipped loss on a new task stays below with probability 1 − δ.

    Episodes of one task are not independent, so they are averaged and count once. The bound is Hoeffding's
    (1963) Theorem 1 in its relative-entropy form. For n tasks it is never above mean + M √(ln(1/δ) / 2n).

    Args:
        losses: The loss of each held-out episode.
        bound: M, the value at which losses are clipped.
        tasks: The task that each episode was drawn from. By default each episode is a separate task.
        delta: δ, the probability that the bound fails.
    """
    scaled = np.clip(np.asarray(losses, float) / bound, 0, 1)
    if tasks is not None:
        task_index = np.unique_inverse(np.asarray(tasks)).inverse_indices
        scaled = np.bincount(task_index, scaled) / np.bincount(task_index)
    return bound * _kl_bound(float(scaled.mean()), len(scaled), delta)


def held_out_class_bound(errors: ArrayLike, classes: int, ways: int, delta: float = 0.05) -> float:
    """Return such a bound on the error rate, from episodes that all draw on a few held-out classes.

    The mean error over all sets of `ways` classes is a U-statistic, which concentrates like a mean of
    ⌊classes / ways⌋ independent tasks (Hoeffding, section 5). Only a sample of those sets was scored, so the
    bound is applied twice, with δ / 2 each: from the sample to all sets, and from there to new classes.
    """
    rates = np.asarray(errors, float)
    over_all_sets = _kl_bound(float(rates.mean()), len(rates), delta / 2)
    return _kl_bound(over_all_sets, max(classes // ways, 1), delta / 2)


def _kl_bound(mean: float, count: int, delta: float) -> float:
    """Return the largest p with count · KL(mean ‖ p) ≤ ln(1/δ), where KL is between Bernoulli variables."""

    def excess(p: float) -> float:
        return float(rel_entr(mean, p) + rel_entr(1 - mean, 1 - p)) - math.log(1 / delta) / count

    almost_one = 1 - 1e-12
    return 1.0 if not mean < almost_one or excess(almost_one) < 0 else float(brentq(excess, mean, almost_one))
