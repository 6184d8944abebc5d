"""A learned Box-Cox scale for amounts, which lies between their own scale and their square root's.

An amount y becomes z = d · (y^(1/d) − 1). The degree d = 2 − 1 / (1 + bend) rises from 1 to 2 with the
hyperparameter `bend`. Whatever the degree, 1 becomes 0 and the slope there is 1.
"""

from torch import Tensor

_TINY = 1e-8  # keeps a root's slope finite at 0


def to_root_scale(amounts: Tensor, bend: Tensor) -> Tensor:
    """Transform (B, N) amounts, given each task's (B,) `bend`."""
    degree = _degree(bend)
    return degree * ((amounts.clamp_min(0) + _TINY) ** (1 / degree) - 1)


def from_root_scale(mean: Tensor, variance: Tensor, bend: Tensor, ceiling: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (B, N) mean and variance of the amounts whose transforms have this mean and variance.

    The formulas are exact for a normal distribution at the degrees 1 and 2. Variance lifts the mean, as
    squaring is convex. But a huge variance says that a rare task is huge, and not that this one is, so the
    variance that counts for the mean levels off at each task's (B,) `ceiling`, which training learns.
    """
    degree = _degree(bend)
    squared_root, root_variance = (1 + mean / degree).clamp_min(0).square() + _TINY, variance / degree**2
    lift = root_variance / (1 + root_variance / ceiling[:, None])
    expected = (squared_root + (degree - 1) * lift) ** (degree / 2)
    return expected, variance * (squared_root + (degree - 1) / 2 * root_variance) ** (degree - 1)


def _degree(bend: Tensor) -> Tensor:
    return 2 - 1 / (1 + bend[:, None])
