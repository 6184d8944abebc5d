"""A learned scale for counts and other skewed amounts, between their own and their square root's."""

from torch import Tensor

from taskwise.learners.hyperparameters import Hyperparameter, Psi

WARP = {"bend": Hyperparameter(1.0, reach=0.0), "ceiling": Hyperparameter(0.05, reach=0.0)}
"""The scale is a root whose degree rises from 1 to 2 with `bend`. For `ceiling`, see `unwarped`."""

_TINY = 1e-8  # keeps a root's slope finite at 0


def warped(targets: Tensor, psi: Psi) -> Tensor:
    """(B, N) targets of at least 0 on the process's scale, where 1 becomes 0 and the slope there is 1."""
    degree = _degree(psi)
    return degree * ((targets.clamp_min(0) + _TINY) ** (1 / degree) - 1)


def unwarped(mean: Tensor, variance: Tensor, psi: Psi) -> tuple[Tensor, Tensor]:
    """The (B, N) mean and variance of the targets whose warped values have this mean and variance.

    The formulas are exact for a normal distribution at the degrees 1 and 2. Variance lifts the mean, as
    squaring is convex. But a huge variance says that a rare task is huge, and not that this one is, so the
    variance that counts for the mean levels off at `ceiling`, which training learns.
    """
    degree = _degree(psi)
    squared_root, root_variance = (1 + mean / degree).clamp_min(0).square() + _TINY, variance / degree**2
    lift = root_variance / (1 + root_variance / psi["ceiling"][:, None])
    expected = (squared_root + (degree - 1) * lift) ** (degree / 2)
    return expected, variance * (squared_root + (degree - 1) / 2 * root_variance) ** (degree - 1)


def _degree(psi: Psi) -> Tensor:
    return 2 - 1 / (1 + psi["bend"][:, None])
