"""The distances and the Matérn kernel that the Gaussian processes share."""

import math

import torch
from torch import Tensor


def distances(rows: Tensor, others: Tensor, blur: float) -> Tensor:
    """(..., N, M): √(‖x − y‖² + blur²) between (..., N, d) rows x and (..., M, d) rows y.

    The blur keeps the root away from 0, where it would magnify rounding errors and have no derivative. The
    work is done in place, since for many tasks fresh memory costs more than the arithmetic does.
    """
    lengths, other_lengths = torch.linalg.vecdot(rows, rows) + blur**2, torch.linalg.vecdot(others, others)
    squares = (-2 * rows @ others.mT).add_(lengths[..., None]).add_(other_lengths[..., None, :])
    return squares.clamp_min_(blur**2).sqrt_()


def matern(rows: Tensor, others: Tensor) -> Tensor:
    """(..., N, M): the Matérn 3/2 kernel (1 + √3 r) exp(−√3 r), for rows in units of its length scale."""
    scaled = math.sqrt(3) * distances(rows, others, 1e-5)
    return (1 + scaled) * (-scaled).exp()
