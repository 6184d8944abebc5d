"""Backtracking for a batch of convex problems."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor

Extra = TypeVar("Extra")


def backtrack(
    objective: Callable[[Tensor], tuple[Tensor, Extra]], point: Tensor, step: Tensor, value: Tensor
) -> tuple[Tensor, Tensor, Extra]:
    """Halve each task's step until its objective is no higher than `value`, its value at `point`.

    `objective` returns the (B,) values and anything else that was computed on the way. The result is the
    new point, followed by those two.
    """
    ceiling = value + 64 * torch.finfo(value.dtype).eps * value.abs()
    for _ in range(60):
        trial = point + step
        value, extra = objective(trial)
        rose = value > ceiling
        if not bool(rose.any()):
            break
        step = torch.where(rose[:, None, None], step / 2, step)
    return trial, value, extra
