"""Bounds of Shu, Meng and Xu (2023) on the excess risk on a new task, in terms of Gaussian complexity.

H is the class of encoders, F the class of heads, and G(·) the Gaussian complexity of a class. Theorems 4 and
5 assume networks without biases, batch normalisation or shortcuts. For real networks their values are
therefore diagnostics, not guarantees.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

CROSS_ENTROPY_LIPSCHITZ = math.sqrt(2)
"""Proposition 2, corrected. The gradient in the logits is p − y, whose length approaches √2, not 1."""


@dataclass(frozen=True)
class Loss:
    """A loss in [0, B] that is L-Lipschitz in the prediction. Bounds hold with probability 1 − `delta`."""

    lipschitz: float
    bound: float
    delta: float = 0.05

    def deviation(self, examples: float) -> float:
        """Return the concentration term 6B √(ln(2/δ) / examples)."""
        return 6 * self.bound * math.sqrt(math.log(2 / self.delta) / examples)


def single_task_excess(complexity: float, examples: int, loss: Loss) -> float:
    """Theorem 1: R(f̂) − R(f*) ≤ 6L G(F) + 2B √(ln(1/δ) / 2n)."""
    deviation = 2 * loss.bound * math.sqrt(math.log(1 / loss.delta) / (2 * examples))
    return 6 * loss.lipschitz * complexity + deviation


def task_average_excess(
    encoder_complexity: float,
    head_complexity: float,
    head_lipschitz: float,
    shots: Sequence[int],
    queries: Sequence[int],
    diameter: float,
    loss: Loss,
    discrepancy: float = 0.0,
) -> float:
    """Theorem 2: the excess risk averaged over the T training tasks is at most

        768L ln(4N) L(F) G(H) + 6L G(F) + 4d + (6B/T) √(Σ 1/n_t) √(ln(2/δ)/2)
        + (6B/T) Σ √(ln(2/δ)/m_t) + (12L Dis / N²) √(Σ 1/(β_t T)),   β_t = n_t T / N.

    Task t has m_t `shots` and n_t `queries`, and N = Σ n_t. L(F) is the heads' Lipschitz constant and Dis the
    `diameter` of the predictions. G(F) and the support/query `discrepancy` d are means over the tasks.
    """
    tasks, total, inverse = len(queries), sum(queries), sum(1 / n for n in queries)
    return (
        768 * loss.lipschitz * math.log(4 * total) * head_lipschitz * encoder_complexity
        + 6 * loss.lipschitz * head_complexity
        + 4 * discrepancy
        + loss.deviation(2 / inverse) / tasks
        + sum(map(loss.deviation, shots)) / tasks
        + 12 * loss.lipschitz * diameter / total**2 * math.sqrt(total * inverse) / tasks
    )


def transfer_excess(
    alpha: float,
    task_average: float,
    head_complexity: float,
    shots: int,
    loss: Loss,
    beta: float = 0.0,
    discrepancy: float = 0.0,
) -> float:
    """Theorem 3: a new task's excess risk is at most α E + β + 6L G(F) + 2d + 6B √(ln(2/δ) / m).

    E is `task_average`, from Theorem 2. α and β say how diverse the training tasks are (see
    `diversity_factor`), and d is the `discrepancy` between the new task's support and queries.
    """
    of_new_task = 6 * loss.lipschitz * head_complexity + 2 * discrepancy + loss.deviation(shots)
    return alpha * task_average + beta + of_new_task


def diversity(heads: np.ndarray) -> float:
    """Return Σ_k σ_d(P_kᵀP_k / T), which says how well T tasks' heads cover their weakest direction.

    `heads` is (T, d, K), P_k is its slice for output k, and σ_d is the smallest singular value.
    """
    tasks, features, _ = heads.shape
    if tasks < features:
        return 0.0
    values = np.linalg.svd(heads.transpose(2, 0, 1).astype(np.float64), compute_uv=False)
    return float(np.square(values[:, -1]).sum() / tasks)


def diversity_factor(head_norm: float, spread: float) -> float:
    """Propositions 1 and 3: Theorem 3 holds with β = 0 and α = M² / `spread`, the result of `diversity`.

    The paper has M, but the supremum of wᵀΛw over ‖w‖ ≤ M is M² σ₁(Λ).
    """
    return head_norm**2 / spread if spread > 0 else math.inf


def norm_rademacher(radius: float, norms: Sequence[float], examples: int) -> float:
    """Theorem 4 (Golowich et al.): the Rademacher complexity is at most R (√(2 ln2 · depth) + 1) Π B_i / √N.

    R is the largest input norm, B_i the Frobenius norm of layer i, and N the number of examples.
    """
    return radius * (math.sqrt(2 * math.log(2) * len(norms)) + 1) * math.prod(norms) / math.sqrt(examples)


def distance_rademacher(
    radius: float,
    norms: Sequence[float],
    distances: Sequence[float],
    columns: Sequence[int],
    features: int,
    examples: int,
) -> float:
    """Theorem 5 (Gouk et al.): 2√2 d R Σ_j D_j / (2B_j Π_{i≤j} √c_i) · Π_j 2B_j √c_j / √N.

    This bounds the Rademacher complexity of a network with d features. Layer j has norm B_j, c_j columns, and
    distance D_j from its initial weights. L2-SP keeps that distance small.
    """
    roots, doubled = np.sqrt(columns), 2 * np.array(norms)
    total = (distances / (doubled * np.cumprod(roots))).sum() * (doubled * roots).prod()
    return float(2 * math.sqrt(2) * features * radius * total / math.sqrt(examples))


def head_gaussian(head_norm: float, feature_norm: float, shots: int, ways: int = 1) -> float:
    """Equation 14: G(F) ≤ K M max‖h(x)‖ / √m, for K ways, m shots and heads of norm at most M.

    The Norm regularizer lowers M, and the Tanh regularizer caps ‖h(x)‖ at √d.
    """
    return ways * head_norm * feature_norm / math.sqrt(shots)


@dataclass(frozen=True)
class Ingredients:
    """The inputs of the transfer bounds, for T `tasks` that each have m `shots` and n `queries`.

    Attributes:
        radius: R, the largest input norm.
        norms: Each encoder layer's Frobenius norm, `distances` its distance from its start, and `columns`
            its number of columns.
        feature_norm: The largest ‖h(x)‖ of the d `features`.
        head_norm: M, the largest norm of a head. It is also the heads' Lipschitz constant L(F).
        diversity: See `diversity`.
    """

    tasks: int
    shots: int
    queries: int
    ways: int
    radius: float
    norms: Sequence[float]
    distances: Sequence[float]
    columns: Sequence[int]
    features: int
    feature_norm: float
    head_norm: float
    diversity: float


def regression_transfer(parts: Ingredients, loss: Loss) -> float:
    """Equation 15: Theorems 2 and 3, with G(H) ≤ 2d √ln(nT) times Theorem 4 (equation 13)."""
    rademacher = norm_rademacher(parts.radius, parts.norms, parts.tasks * parts.queries)
    return _transfer(parts, loss, parts.features * rademacher, 0.0, 0.0)


def classification_transfer(
    parts: Ingredients, loss: Loss, source_discrepancy: float = 0.0, target_discrepancy: float = 0.0
) -> float:
    """Section 6.3: Theorems 2 and 3, with G(H) ≤ 2 √ln(nT) times Theorem 5.

    With the discrepancies among source domains and to the target, it is the bound of section 7.1.
    """
    layers = parts.norms, parts.distances, parts.columns
    rademacher = distance_rademacher(parts.radius, *layers, parts.features, parts.tasks * parts.queries)
    return _transfer(parts, loss, rademacher, source_discrepancy, target_discrepancy)


def _transfer(parts: Ingredients, loss: Loss, rademacher: float, d_sources: float, d_target: float) -> float:
    """Chain Theorems 2 and 3, given the encoder's Rademacher complexity and the two discrepancies d."""
    encoder = 2 * math.sqrt(math.log(parts.tasks * parts.queries)) * rademacher
    head = head_gaussian(parts.head_norm, parts.feature_norm, parts.shots, parts.ways)
    sizes = [parts.shots] * parts.tasks, [parts.queries] * parts.tasks
    diameter = 4 * parts.head_norm * parts.feature_norm
    average = task_average_excess(encoder, head, parts.head_norm, *sizes, diameter, loss, d_sources)
    alpha = diversity_factor(parts.head_norm, parts.diversity)
    return transfer_excess(alpha, average, head, parts.shots, loss, discrepancy=d_target)
