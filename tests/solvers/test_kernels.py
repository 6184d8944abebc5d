import torch
from sklearn.gaussian_process.kernels import Matern

from taskwise.solvers.kernels import distances, matern

ROWS = torch.randn(2, 7, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def test_the_kernel_is_scikit_learns():
    expected = torch.stack(
        [torch.from_numpy(Matern(nu=1.5)(rows.numpy(), rows[:4].numpy())) for rows in ROWS]
    )
    torch.testing.assert_close(matern(ROWS, ROWS[:, :4]), expected, atol=1e-9, rtol=0)


def test_distances_have_a_gradient_where_rows_coincide():
    assert torch.autograd.gradcheck(lambda rows: distances(rows, rows, 1e-2), ROWS.clone().requires_grad_())
