"""The SVM head, forward and backward, on 8 five-way episodes: against qpth, which needs one thread."""

import torch
from qpth.qp import QPFunction
from timing import DEVICE, race
from torch import Tensor

from taskwise.solvers.svm import solve_svm

TASKS, WAYS, FEATURES, COST = 8, 5, 256, 0.1


def identity(size: int) -> Tensor:
    return torch.eye(size, dtype=torch.float64, device=DEVICE)


def with_taskwise(gram: Tensor, y: Tensor) -> Tensor:
    return solve_svm(gram, y, y.new_full(y.shape[:2], COST), y.new_ones(TASKS, WAYS, dtype=torch.bool))[0]


def with_qpth(gram: Tensor, y: Tensor, iterations: int = 15) -> Tensor:
    """MetaOptNet's problem and its 15 iterations, in double precision so that the results can be equal."""
    size, one = y[0].numel(), identity(y.shape[1])
    hessian = torch.einsum("bij,kl->bikjl", gram + one, identity(WAYS)).reshape(TASKS, size, size)
    bounds, sums = identity(size), torch.kron(one, y.new_ones(1, WAYS))
    solve = QPFunction(verbose=-1, maxIter=iterations, check_Q_spd=False)
    return solve(hessian, -y.flatten(1), bounds, COST * y.flatten(1), sums, 0 * one[0]).view(y.shape)


def compare(shots: int) -> None:
    y = identity(WAYS).repeat(TASKS, shots, 1)
    centres = torch.randn(TASKS, WAYS, FEATURES).to(y)
    x = (0.5 * y @ centres + torch.randn(TASKS, WAYS * shots, FEATURES).to(y)).relu().requires_grad_()
    probe = torch.randn_like(y)

    def both_ways(solve):
        dual = solve(x @ x.mT, y)
        return dual.detach(), *torch.autograd.grad((dual * probe).sum(), x)

    ours, theirs = both_ways(with_taskwise), both_ways(with_qpth)
    dual, slope = (float((a - b).abs().max() / a.abs().max()) for a, b in zip(ours, theirs, strict=True))
    torch.testing.assert_close(ours[0], theirs[0], rtol=0, atol=1e-6)
    race(
        f"{shots} shots; solutions differ by {dual:.0e} and gradients by {slope:.0e} of their largest entry",
        {"taskwise": lambda: both_ways(with_taskwise), "qpth": lambda: both_ways(with_qpth)},
        rounds=75 // shots,
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for shots in (1, 5, 15):
        compare(shots)
