"""A learned scale for counts and other skewed amounts, on which they are nearer to normal."""

import numpy as np
from torch import Tensor

from taskwise.hyperparameters import Hyperparameter, Psi

WARP = {"bend": Hyperparameter(1.0, reach=0.0), "shift": Hyperparameter(0.03, reach=0.0)}
"""Box and Cox's scale, of the target plus `shift`. Its power falls from 1 as `bend` grows from 0."""

_LEAST_POWER = 0.1  # the logarithm's inverse makes a mean explode wherever the spread is large
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(5)


def warped(targets: Tensor, psi: Psi) -> Tensor:
    """(B, N) targets of at least 0, on the scale where the process lives."""
    power = _power(psi)
    return ((targets.clamp_min(0) + psi["shift"][:, None]) ** power - 1) / power


def unwarped(mean: Tensor, variance: Tensor, psi: Psi) -> tuple[Tensor, Tensor]:
    """The (B, N) mean and variance of the targets whose warped values have this normal distribution."""
    power, shift = _power(psi)[..., None], psi["shift"][:, None, None]
    values = mean[..., None] + variance.sqrt()[..., None] * mean.new_tensor(_NODES)
    targets = ((1 + power * values).clamp_min(1e-3).log() / power).exp() - shift
    weights = mean.new_tensor(_WEIGHTS / _WEIGHTS.sum())
    expected = targets.clamp_min(0) @ weights
    return expected, (targets - expected[..., None]).square() @ weights + 1e-12


def _power(psi: Psi) -> Tensor:
    return _LEAST_POWER + (1 - _LEAST_POWER) / (1 + psi["bend"][:, None])
