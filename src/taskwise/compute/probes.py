"""Small computations that show whether a device supports the less common operations that taskwise uses.

MPS has gained operations, and corrected others, from one release of PyTorch to the next. Those that it has in
no release, such as `ndtri` and `logspace`, are always computed on the CPU and need no probe.
"""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F


def _solving(images: Tensor) -> Tensor:
    rows = images.flatten(2)
    factor = torch.linalg.cholesky_ex(rows @ rows.mT + torch.eye(3, device=rows.device)).L
    return torch.linalg.solve_triangular(factor, torch.cholesky_solve(rows, factor), upper=False)


def _inverting(images: Tensor) -> Tensor:
    """The svm solver inverts its blocks without a gradient."""
    rows = images.detach().flatten(2)
    return torch.cholesky_inverse(torch.linalg.cholesky_ex(rows @ rows.mT).L) * images.mean()


def _orthogonalising(images: Tensor) -> Tensor:
    """The columns of Q may differ in sign between devices, so this projects onto them."""
    columns = images.flatten(2).mT
    directions = torch.linalg.qr(columns.detach()[..., :2]).Q
    return directions @ (directions.mT @ columns)


def _searching(images: Tensor) -> Tensor:
    rows = images.detach().flatten(1)
    return (torch.searchsorted(rows.sort().values, rows) + torch.cdist(rows, rows + 1).mean()) * images.mean()


def _warping(images: Tensor) -> Tensor:
    grid = 2 * images.detach()[:, :2].permute(0, 2, 3, 1)
    return F.grid_sample(images.detach(), grid, padding_mode="border", align_corners=False) * images


def _normalising(images: Tensor) -> Tensor:
    images = images.contiguous(memory_format=torch.channels_last)
    return F.batch_norm(images, None, None, images[0, :, 0, 0], images[1, :, 0, 0], training=True)


def _pooling_gradient(images: Tensor) -> Tensor:
    return torch.autograd.grad(F.max_pool2d(images, 2).square().sum(), images, create_graph=True)[0]


_OPERATIONS = {
    "Cholesky solves": _solving,
    "Cholesky inverses": _inverting,
    "QR factorisations": _orthogonalising,
    "sorted searches and pairwise distances": _searching,
    "image warps": _warping,
    "batch normalisation in the channels-last layout": _normalising,
}
_SECOND_ORDER = {"the second derivative of max-pooling": _pooling_gradient}


@cache
def lacking_operation(device: str, second_order: bool) -> str | None:
    """Name an operation that fails on this device or differs from the CPU's in value or gradient, if any.

    Args:
        device: PyTorch's name for the device.
        second_order: Whether to try second derivatives too.
    """
    for name, operation in (_OPERATIONS | _SECOND_ORDER if second_order else _OPERATIONS).items():
        try:
            agrees = torch.allclose(_result(operation, device), _result(operation, "cpu"), atol=1e-3)
        except (RuntimeError, TypeError):
            return name
        if not agrees:
            return name
    return None


@torch.inference_mode(False)
@torch.enable_grad()
def _result(operation: Callable[[Tensor], Tensor], device: str) -> Tensor:
    images = torch.randn(2, 3, 4, 4, generator=torch.Generator().manual_seed(0)).to(device).requires_grad_()
    values = operation(images)
    (gradient,) = torch.autograd.grad(values.sin().sum(), images)
    return torch.cat([values.detach().flatten(), gradient.flatten()]).cpu()
