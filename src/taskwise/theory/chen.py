"""Chen et al. (2020): how far the transfer error can exceed the training error, by stability.

Each gap holds with probability 1 − `delta` over the n = `tasks` training tasks, for a loss in [0, M] with
M = `bound`. `outer` is β, the most that leaving out one training task changes a loss, and `inner` is β̃,
the same for leaving out one support example.
"""

import math


def support_query_gap(outer: float, tasks: int, bound: float, delta: float = 0.05) -> float:
    """Theorem 2: under support/query training, ε = 2β + (4nβ + M) √(ln(1/δ) / 2n). Shots play no part."""
    return 2 * outer + (4 * tasks * outer + bound) * math.sqrt(math.log(1 / delta) / (2 * tasks))


def traditional_gap(outer: float, inner: float, tasks: int, bound: float, delta: float = 0.05) -> float:
    """Theorem 1 (Maurer, 2005): training on the support's own error adds 2β̃ to Theorem 2's ε."""
    return support_query_gap(outer, tasks, bound, delta) + 2 * inner


def leave_one_out_gap(outer: float, inner: float, tasks: int, bound: float, delta: float = 0.05) -> float:
    """Equation 6: leave-one-out training adds β̃ to Theorem 2's ε. The paper misprints that argument."""
    return support_query_gap(outer, tasks, bound, delta) + inner


def episodic_stability(tasks: int, lipschitz: float, smoothness: float, rate: float, steps: int) -> float:
    """Theorem 3: episodic SGD has β ≤ O(1/n).

    The paper gives only the order. This is the bound of Hardt, Recht and Singer (2016, Theorem 3.12) that
    it rests on, with tasks for examples. For a loss in [0, 1] that is L-Lipschitz and s-smooth *in the
    weights*, after T steps of sizes at most c / t, where c = `rate`:

        β ≤ (1 + 1/sc) / (n − 1) · (2cL²)^(1/(sc + 1)) · T^(sc/(sc + 1)).

    T grows with n when the number of epochs is fixed, which O(1/n) hides.
    """
    product = smoothness * rate
    growth = (2 * rate * lipschitz**2) ** (1 / (product + 1)) * steps ** (product / (product + 1))
    return (1 + 1 / product) / (tasks - 1) * growth


def episodic_gap(constant: float, tasks: int, bound: float, delta: float = 0.05) -> float:
    """Theorem 4: Theorem 2 at β = `constant` / n, which is O(√(ln(1/δ) / n) + 1/n)."""
    return support_query_gap(constant / tasks, tasks, bound, delta)
