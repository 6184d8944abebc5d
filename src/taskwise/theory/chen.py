"""Stability bounds of Chen et al. (2020) on the gap between test error on new tasks and training error.

Each bound holds with probability 1 − `delta` over the draw of n = `tasks` training tasks, for a loss in [0,
M] with M = `bound`. `outer` is the outer stability β: the most that a loss changes when one training task is
left out. `inner` is the inner stability β̃: the same when one support example is left out.
"""

import math


def support_query_gap(outer: float, tasks: int, bound: float, delta: float = 0.05) -> float:
    """Theorem 2: support/query training has the gap ε = 2β + (4nβ + M) √(ln(1/δ) / 2n), at any shots."""
    return 2 * outer + (4 * tasks * outer + bound) * math.sqrt(math.log(1 / delta) / (2 * tasks))


def traditional_gap(outer: float, inner: float, tasks: int, bound: float, delta: float = 0.05) -> float:
    """Theorem 1 (Maurer, 2005): training on the support's own error adds 2β̃ to Theorem 2's ε."""
    return support_query_gap(outer, tasks, bound, delta) + 2 * inner


def leave_one_out_gap(outer: float, inner: float, tasks: int, bound: float, delta: float = 0.05) -> float:
    """Equation 6: leave-one-out training adds β̃ to Theorem 2's ε.

    The paper misprints the third argument of that equation, which should be the inner stability.
    """
    return support_query_gap(outer, tasks, bound, delta) + inner


def episodic_stability(tasks: int, lipschitz: float, smoothness: float, rate: float, steps: int) -> float:
    """Theorem 3: episodic SGD has β ≤ O(1/n).

    The paper gives only the order. This is the bound of Hardt, Recht and Singer (2016, Theorem 3.12) that
    it rests on, with tasks in place of examples. For a loss in [0, 1] that is L-Lipschitz and s-smooth *in
    the weights*, after T steps of sizes at most c / t, where c = `rate`:

        β ≤ (1 + 1/sc) / (n − 1) · (2cL²)^(1/(sc + 1)) · T^(sc/(sc + 1)).

    With a fixed number of epochs T grows with n, so β then falls more slowly than O(1/n) suggests.
    """
    product = smoothness * rate
    growth = (2 * rate * lipschitz**2) ** (1 / (product + 1)) * steps ** (product / (product + 1))
    return (1 + 1 / product) / (tasks - 1) * growth


def episodic_gap(constant: float, tasks: int, bound: float, delta: float = 0.05) -> float:
    """Theorem 4: Theorem 2 at β = `constant` / n, which is O(√(ln(1/δ) / n) + 1/n)."""
    return support_query_gap(constant / tasks, tasks, bound, delta)
