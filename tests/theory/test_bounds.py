"""Each bound against a case worked by hand. δ is chosen so that its logarithm is a whole number."""

import math

import numpy as np
import pytest
import torch
from pytest import approx

from taskwise import Examples
from taskwise.theory import chen, held_out_bound, measures, shu
from taskwise.theory.held_out import held_out_class_bound

E = math.e
LOSS = shu.Loss(lipschitz=2, bound=3, delta=2 / E**2)  # ln(2/δ) = 2


def test_chen():
    # n = 50 and ln(1/δ) = 1 make the root 0.1, so ε = 0.02 + (2 + 3) · 0.1.
    assert chen.support_query_gap(0.01, 50, 3, 1 / E) == approx(0.52)
    assert chen.traditional_gap(0.01, 0.2, 50, 3, 1 / E) == approx(0.92)
    assert chen.leave_one_out_gap(0.01, 0.2, 50, 3, 1 / E) == approx(0.72)
    assert chen.episodic_gap(0.5, 50, 3, 1 / E) == approx(0.52)
    # sc = 1: β = 2 / 10 · √(2 · 0.5 · 9) · √16.
    assert chen.episodic_stability(11, lipschitz=3, smoothness=2, rate=0.5, steps=16) == approx(2.4)


def test_shu_theorems_1_to_3():
    assert shu.single_task_excess(0.1, 50, shu.Loss(2, 3, 1 / E)) == approx(1.2 + 0.6)
    # Two tasks with 2 and 8 shots and 2 queries each, so N = 4 and each β_t = 1.
    terms = [
        768 * 2 * math.log(16) * 5 * 0.01,
        6 * 2 * 0.1,
        4 * 0.25,
        9 * 1 * 1,
        9 * (1 + 0.5),
        12 * 2 * 4 / 16 * 1,
    ]
    assert shu.task_average_excess(0.01, 0.1, 5, [2, 8], [2, 2], 4, LOSS, 0.25) == approx(sum(terms))
    assert shu.transfer_excess(2, 10, 0.1, 8, LOSS, beta=1, discrepancy=0.25) == approx(
        20 + 1 + 1.2 + 0.5 + 9
    )


def test_shu_theorems_4_and_5_and_equation_14():
    assert shu.norm_rademacher(5, [2, 3], 100) == approx(3 * (2 * math.sqrt(math.log(2)) + 1))
    # Σ = 1 / (2 · 2) + 6 / (4 · 6) = 0.5, and Π = (2 · 2)(4 · 3) = 48.
    assert shu.distance_rademacher(5, [1, 2], [1, 6], [4, 9], 3, 8) == approx(3 * 5 * 0.5 * 48)
    assert shu.head_gaussian(2, 3, 9, ways=5) == approx(10)


def test_shu_propositions():
    heads = np.array([[3.0, 0], [0, 1]])[..., None]
    assert shu.diversity(heads) == approx(0.5)
    assert shu.diversity(np.concatenate([heads, 2 * heads], 2)) == approx(2.5)
    assert shu.diversity_factor(3, 0.5) == approx(18)
    assert shu.diversity_factor(3, shu.diversity(heads[:1])) == math.inf
    logits = torch.tensor([-20.0, 20.0], requires_grad=True)
    torch.nn.functional.cross_entropy(logits, torch.tensor(0)).backward()
    assert float(logits.grad.norm()) == approx(shu.CROSS_ENTROPY_LIPSCHITZ)


def test_shu_transfer_bounds():
    parts = shu.Ingredients(
        2, 8, 2, 1, 5, [2], [1], [4], features=3, feature_norm=2**0.5, head_norm=2, diversity=0.5
    )
    # G(F) = 1 and α = 8. The rest of the bracket is 6L G(F) + 9 + 9 + 48 L M sup‖h‖ / (nT)².
    rest, factor = (
        12 + 9 + 9 + 48 * 2 * 2 * 2**0.5 / 16,
        768 * 2 * math.log(16) * 2 * 2 * math.sqrt(math.log(4)),
    )
    theorem4, theorem5 = 5 * (math.sqrt(2 * math.log(2)) + 1) * 2 / 2, 2 * 2**0.5 * 3 * 5 * (1 / 8) * 8 / 2
    assert shu.regression_transfer(parts, LOSS) == approx(8 * (factor * 3 * theorem4 + rest) + 12 + 9)
    assert shu.classification_transfer(parts, LOSS) == approx(8 * (factor * theorem5 + rest) + 21)
    assert shu.classification_transfer(parts, LOSS, 0.5, 1) == approx(
        8 * (factor * theorem5 + rest + 2) + 21 + 2
    )


def test_gaussian_complexity_of_one_point_is_a_half_normal_mean():
    support = Examples.of(torch.tensor([[[3.0, 4.0]]]), torch.zeros(1, 1))
    assert measures.gaussian_complexity(support, 2, 20_000) == approx(10 * math.sqrt(2 / math.pi), rel=0.02)


def test_discrepancy_is_near_zero_for_one_distribution_and_near_one_for_flipped_labels():
    torch.manual_seed(0)
    labels = torch.arange(800) // 2 % 2
    first, second = (4 * (labels[:, None] - 0.5) + 0.3 * torch.randn(800, 2) for _ in range(2))
    assert measures.discrepancy((first, labels), (second, labels), 3) < 0.05
    assert measures.discrepancy((first, labels), (second, 1 - labels), 3) > 0.9


def test_the_held_out_bound_by_hand():
    assert held_out_bound(np.zeros(10), 4, delta=0.05) == approx(4 * (1 - 0.05**0.1))
    assert held_out_bound(np.zeros(1000), 4, np.arange(1000) % 10) == approx(4 * (1 - 0.05**0.1))
    assert held_out_bound([1e9, 1e9], 4) == 4
    assert held_out_class_bound(np.zeros(10**6), 20, 5) == approx(1 - 0.025**0.25, abs=1e-3)


@pytest.mark.parametrize("tasks", [3, 10, 100])
def test_the_held_out_bound_covers_and_counting_episodes_would_not(tasks):
    random, names = np.random.default_rng(0), np.repeat(np.arange(tasks), 50)
    samples = [np.repeat(random.random(tasks) < 0.3, 50).astype(float) for _ in range(300)]
    assert np.mean([held_out_bound(own, 1, names) >= 0.3 for own in samples]) >= 0.95
    assert np.mean([held_out_bound(own, 1) >= 0.3 for own in samples]) < 0.8
