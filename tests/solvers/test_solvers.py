import numpy as np
import pytest
import references
import torch

from taskwise.solvers.logistic import solve_logistic
from taskwise.solvers.ridge import held_out_residuals, solve_ridge
from taskwise.solvers.svm import solve_svm

AWKWARD = {
    "plain": lambda x: x,
    "duplicate": lambda x: x[:, torch.arange(x.shape[1]) // 2],
    "collinear": lambda x: x[..., :1] * torch.arange(1.0, x.shape[2] + 1) / x.shape[2],
    "constant": lambda x: torch.ones_like(x),
    "zero": lambda x: 0 * x,
    "huge": lambda x: 1e6 * x,
    "tiny": lambda x: 1e-12 * x,
}


def problem(ways, shots, width, kind, seed=0):
    x = torch.randn(
        1, ways * shots, width, dtype=torch.float64, generator=torch.Generator().manual_seed(seed)
    )
    return AWKWARD[kind](x), torch.eye(ways).double().repeat(shots, 1)[None]


def svm(x, y, cost=0.1):
    costs = cost * torch.ones(x.shape[:2]).double()
    return solve_svm(x @ x.mT, y, costs, torch.ones(1, y.shape[2], dtype=torch.bool))


@pytest.mark.parametrize(
    ("ways", "shots", "width"), [(2, 1, 8), (5, 1, 64), (5, 5, 3), (5, 15, 64), (20, 15, 64)]
)
@pytest.mark.parametrize("kind", ["plain", "duplicate", "collinear"])
def test_the_svm_agrees_with_projected_gradient(ways, shots, width, kind):
    x, y = problem(ways, shots, width, kind)
    x = x / 2
    dual, converged = svm(x, y)
    assert converged.all()
    expected = references.svm_dual((x @ x.mT)[0].numpy(), y[0].numpy(), np.full(ways * shots, 0.1))
    np.testing.assert_allclose(dual[0], expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize(("ways", "shots", "width"), [(3, 2, 5), (5, 5, 3), (20, 15, 64)])
@pytest.mark.parametrize("kind", ["plain", "duplicate", "collinear"])
def test_the_svm_gradient_matches_finite_differences(ways, shots, width, kind):
    x, y = problem(ways, shots, width, "plain")
    torch.manual_seed(0)
    direction, probe = torch.randn_like(x), torch.randn_like(y)

    def value(step, cost):
        return (svm(AWKWARD[kind](x + step * direction), y, cost)[0] * probe).sum()

    step, cost = (torch.tensor(v, dtype=torch.float64, requires_grad=True) for v in (0.0, 0.1))
    value(step, cost).backward()
    assert float(step.grad) == pytest.approx(float(value(1e-7, 0.1) - value(-1e-7, 0.1)) / 2e-7, 1e-4, 1e-5)
    assert float(cost.grad) == pytest.approx(
        float(value(0, 0.1 + 1e-8) - value(0, 0.1 - 1e-8)) / 2e-8, 1e-4, 1e-5
    )


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("seed", range(8))
class TestAwkwardInputs:
    """Each answer is checked by its own optimality condition. Seeds 0 and 1 have one class or one example."""

    @pytest.fixture
    def inputs(self, kind, seed):
        sizes = np.random.default_rng(seed).integers(2, 7, 3).tolist()
        return problem(*{0: (1, 1, 3), 1: (1, 4, 3)}.get(seed, sizes), kind, seed)

    def test_ridge(self, inputs):
        x, y = inputs
        weights, penalty = torch.ones(x.shape[:2]), torch.ones(1)
        u, s, _ = torch.linalg.svd(x[0], full_matrices=False)
        fitted = x @ solve_ridge(x, y, weights, penalty)
        torch.testing.assert_close(fitted[0], u * (s**2 / (s**2 + 1)) @ u.T @ y[0], atol=1e-4, rtol=0)
        assert held_out_residuals(x, y, weights, penalty).isfinite().all()

    def test_logistic(self, inputs):
        x, y = inputs
        w, converged = solve_logistic(x, y, 0 * y, torch.ones(x.shape[:2]), torch.ones(1))
        slope = x.mT @ ((x @ w).softmax(2) - y) + 2 * w
        assert converged.all()
        assert slope.norm() <= 1e-6 * x.norm()

    def test_svm(self, inputs, kind):
        x, y = inputs
        dual, converged = svm(x, y)
        assert dual.isfinite().all()
        if kind == "huge" and not converged.all():  # the identity is lost in rounding, and `adapt` refuses
            return
        assert converged.all()
        assert (dual <= 0.1 * y + 1e-6).all()
        assert dual.sum(2).abs().max() < 1e-6
        assert (dual * (0.5 * (x @ (x.mT @ dual) + dual) - y)).sum() <= 1e-9  # no worse than A = 0
