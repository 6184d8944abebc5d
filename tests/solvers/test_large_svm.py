import pytest
import torch

from taskwise.solvers import svm


@pytest.mark.parametrize("width", [3, 40])
def test_steps_without_inverses_give_the_same_solution_and_gradient(width, monkeypatch):
    random = torch.Generator().manual_seed(0)
    x = torch.randn(2, 60, width, dtype=torch.float64, generator=random, requires_grad=True)
    y, probe = torch.eye(4).repeat(2, 15, 1), torch.randn(2, 60, 4, generator=random)
    cost = 0.1 * (torch.arange(60) < torch.tensor([[60], [45]]))

    def solved():
        dual, converged = svm.solve_svm(x @ x.mT, y, cost, torch.ones(2, 4, dtype=torch.bool))
        assert converged.all()
        return dual, torch.autograd.grad((dual * probe).sum(), x)[0]

    expected = solved()
    monkeypatch.setattr(svm, "MOST_INVERTED", 0)
    torch.testing.assert_close(solved(), expected, atol=1e-6, rtol=0)
