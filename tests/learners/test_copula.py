"""The copula learner, against plain NumPy and SciPy."""

import numpy as np
import pytest
import torch
from scipy.optimize import minimize_scalar
from scipy.stats import norm, rankdata
from sklearn.gaussian_process.kernels import Matern

from taskwise import Examples, TaskwiseError
from taskwise.learners import Copula, Problem
from taskwise.learners.copula import PAST_TASKS
from taskwise.policies import Constant

PROBLEM = Problem(2 + 1 + PAST_TASKS, 1)
LEARNER = Copula(PROBLEM, level=7.0)
RANDOM = np.random.default_rng(0)
ROWS, QUERIES = (RANDOM.normal(size=(n, PROBLEM.features)) * ([1] * 3 + [0.1] * PAST_TASKS) for n in (7, 30))


def predicted(scores, rows=ROWS, mask=None, psi=None):
    mask = None if mask is None else torch.tensor(mask)[None]
    support = Examples.of(torch.tensor(rows)[None], torch.tensor(scores, dtype=torch.float64)[None], mask)
    psi = Constant(LEARNER.hyperparameters, PROBLEM).double()(support) | (psi or {})
    prediction = LEARNER.fit(support, psi).distribution(torch.tensor(QUERIES)[None])
    return prediction.mean[0, :, 0], prediction.spread[0]


def reference(scores, trust, log_odds):
    """The log-posterior of this much trust in the past, and the predictions under it."""
    gain = 0.9 * trust

    def kernel(a, b):
        new = (1 - trust**2 + trust**2 * (0.3**2 + 0.35**2 / 2)) * Matern(0.6 * np.sqrt(2), nu=1.5)(
            a[:, :2], b[:, :2]
        )
        return 10 + trust**2 * (0.3**2 * np.outer(a[:, 2], b[:, 2]) + 0.8**2 * a[:, 3:] @ b[:, 3:].T) + new

    def cost(stretch):
        residuals = stretch * ranks - gain * ROWS[:, 2]
        return residuals @ precision @ residuals / 2 - 6 * np.log(stretch)

    def as_scores(z):
        middle = np.interp(0, np.sort(ranks), np.sort(scores))
        below, above = (min(scores) - middle) / ranks.min(), (max(scores) - middle) / ranks.max()
        inside = np.interp(z, np.sort(ranks), np.sort(scores))
        return inside + below * np.minimum(z - ranks.min(), 0) + above * np.maximum(z - ranks.max(), 0)

    ranks, cross = norm.ppf((rankdata(scores) - 0.5) / 7), kernel(QUERIES, ROWS)
    precision = np.linalg.inv(kernel(ROWS, ROWS) + 0.35**2 * np.eye(7))
    stretch = minimize_scalar(cost, bounds=(0.01, 10), options={"xatol": 1e-9}).x
    mean = gain * QUERIES[:, 2] + cross @ precision @ (stretch * ranks - gain * ROWS[:, 2])
    deviation = np.sqrt(np.diag(kernel(QUERIES, QUERIES) - cross @ precision @ cross.T) + 0.35**2)
    low, median, high = (as_scores((mean + side * deviation) / stretch) for side in (-1, 0, 1))
    return log_odds - cost(stretch) + np.linalg.slogdet(precision)[1] / 2, median, (high - low) / 2


@pytest.mark.parametrize(
    "scores",
    [
        [3, 1, 4, 1.5, 9, 2, 6],
        [0.5, 0.5, 0.5, 0.5, 0.9, 0.5, 0.7],
        [3, 1e20, 4, 1, 9, 2, 6],
        ROWS[:, 2],
        -ROWS[:, 2],
    ],
)
def test_agrees_with_the_reference(scores):
    _, *likeliest = max(reference(np.array(scores), *trust) for trust in [(1, 0), (0.5, -1.5), (0, -3)])
    for ours, theirs in zip(predicted(scores), likeliest, strict=True):
        np.testing.assert_allclose(ours.detach(), theirs, rtol=1e-4)


def test_padding_has_no_effect():
    scores, mask = np.array([3, 1e9, 4, 1, -1e9, 2, 6]), np.array([1, 0, 1, 1, 0, 1, 1], bool)
    torch.testing.assert_close(predicted(scores, mask=mask), predicted(scores[mask], ROWS[mask]))


def test_without_support_it_predicts_the_past_around_its_level():
    mean, spread = predicted([0.0] * 7, mask=[False] * 7)
    np.testing.assert_allclose(mean.detach(), 7 + 0.9 * QUERIES[:, 2], atol=1e-6)
    assert spread.max() < 2


def test_gradients_match_finite_differences():
    names = list(LEARNER.hyperparameters)
    values = [spec.initial().double()[None].requires_grad_() for spec in LEARNER.hyperparameters.values()]
    assert torch.autograd.gradcheck(
        lambda *psi: predicted([3, 1, 4, 1, 9, 2, 6], psi=dict(zip(names, psi, strict=True))), values
    )


def test_it_needs_the_history_encoder():
    with pytest.raises(TaskwiseError, match="Use --goal"):
        Copula(Problem(8, 1))
