import pytest
import torch
from made import QUICK, make_clusters

import taskwise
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


def test_adapt_refuses_a_solution_that_did_not_converge():
    run = taskwise.fit(
        make_clusters(width=3),
        encoder="identity",
        learner="svm",
        steps=0,
        set=QUICK | {"encoder.unit_length": False, "encoder.neck": False},
    )
    x, y = problem(5, 5, 3, "huge")
    with pytest.raises(taskwise.TaskwiseError, match=r"did not converge|not finite"):
        run.adapt((100 * x[0], y[0].argmax(1)))
