"""The prior of the gp learner: the mean, kernel and noise of a task before any of its examples are seen."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from taskwise.compute.devices import precise
from taskwise.learners.hyperparameters import Hyperparameter, Psi
from taskwise.solvers.kernels import distances

_SLOPE_SCALE = 0.2  # an optimiser's step should move a slope less than it moves the logarithm of a scale
_MOST_LOG_FACTOR = 4.0  # bounds the logarithm of the factor by which features scale an amplitude or the noise
_BLUR = 1e-4  # rows are never nearer than this, where the square root would magnify rounding errors
_NUGGET = 1e-6  # noise is at least this share of the variance, so that repeated rows can be solved for


def prior_hyperparameters(features: int, factors: int, local: int) -> dict[str, Hyperparameter]:
    """The hyperparameters that `Points` reads, with starting values for standardised features and targets.

    `mean` holds the slopes of the shared mean. The rest say how a task departs from it: `gates` are the
    standard deviations of its own slopes and intercept, `factors` the directions of further slopes, and
    `gain` the deviation of its slope on the mean. `lengths` and `amplitudes` belong to the two Matérn
    kernels, and `scaling` makes the logarithms of their amplitudes and of `noise` linear in the features.

    Args:
        features: The width of the features.
        factors: How many combinations of the features have a random slope of their own.
        local: How many of the first features have no slope, and count only towards distances.
    """
    inputs = features - local + 1  # with a constant
    waves = torch.arange(1, inputs + 1)[:, None] * torch.arange(1, factors + 1)
    return {
        "mean": Hyperparameter(torch.zeros(inputs, 1), positive=False, reach=1.0),
        "gates": Hyperparameter(torch.tensor([0.2 / math.sqrt(features)] * (inputs - 1) + [0.5])),
        "factors": Hyperparameter(0.5 * waves.cos() / math.sqrt(inputs), positive=False, reach=0.0),
        "gain": Hyperparameter(0.1),
        "lengths": Hyperparameter(math.sqrt(features) * torch.tensor([1.0] * features + [3.0] * features)),
        "amplitudes": Hyperparameter(torch.tensor([0.2, 0.2])),
        "noise": Hyperparameter(0.3),
        "scaling": Hyperparameter(torch.zeros(inputs, 2), positive=False, reach=0.0),
    }


def shared_mean(features: Tensor, psi: Psi) -> Tensor:
    """(B, N, 1): the mean that all tasks share, at (B, N, d) features."""
    return _with_constant(precise(features), psi) @ (_SLOPE_SCALE * precise(_mean_slopes(psi)))


def _with_constant(features: Tensor, psi: Psi) -> Tensor:
    """The features that have slopes, and then a 1."""
    return torch.nn.functional.pad(features, (0, 1), value=1.0)[..., -psi["gates"].shape[1] :]


def _mean_slopes(psi: Psi) -> Tensor:
    return psi["mean"] + psi["baseline"] / _SLOPE_SCALE if "baseline" in psi else psi["mean"]


@dataclass(frozen=True)
class Points:
    """The prior at N rows of each of B tasks.

    The kernel is the sum of three. A linear one gives a task its own intercept, and its own slope on each
    feature, on each factor and on the mean. A Matérn 3/2 gives it a smooth curve, and a Matérn 1/2 a rough
    one like a random walk; each has a length for every feature. The features scale both, and the noise.
    At a distance of r lengths they are (1 + r) exp(−r) and exp(−r), with no factor of √3.

    Attributes:
        mean: (B, N) the mean that all tasks share.
        basis: (B, N, K) the features of the linear kernel.
        scaled: (B, 2, N, d) the features in units of each Matérn's length scales.
        log_amplitudes: (B, 2, N) the logarithm of each Matérn's deviation.
        variance: (B, N) the kernel between each row and itself.
        noise: (B, N) the variance of the noise.
    """

    mean: Tensor
    basis: Tensor
    scaled: Tensor
    log_amplitudes: Tensor
    variance: Tensor
    noise: Tensor

    @classmethod
    def of(cls, features: Tensor, psi: Psi) -> Self:
        """The prior with these hyperparameters, at (B, N, d) features."""
        features = precise(features)
        inputs, slopes = _with_constant(features, psi), [_mean_slopes(psi), psi["scaling"], psi["factors"]]
        heads = inputs @ (_SLOPE_SCALE * precise(torch.cat(slopes, 2)))
        mean, scaling, factors = heads.split([1, 2, heads.shape[2] - 3], 2)
        scaling = _MOST_LOG_FACTOR * (scaling / _MOST_LOG_FACTOR).tanh()
        log_signal_factor, log_noise_factor = scaling.unbind(2)
        basis = torch.cat([inputs * psi["gates"][:, None], factors, mean * psi["gain"][:, None, None]], 2)
        log_amplitudes = psi["amplitudes"].log()[..., None] + log_signal_factor[:, None]
        smooth, rough = (2 * log_amplitudes - _BLUR).exp().unbind(1)
        variance = torch.linalg.vecdot(basis, basis) + smooth * (1 + _BLUR) + rough
        noise = (psi["noise"][:, None] * log_noise_factor.exp()).square() + _NUGGET * variance
        scaled = features[:, None] * precise(psi["lengths"]).reciprocal().unflatten(1, (2, 1, -1))
        return cls(mean[..., 0], basis, scaled, log_amplitudes, variance, noise)

    def covariance(self, other: "Points") -> Tensor:
        """(B, N, M): the kernel between these rows and each task's M other rows."""
        apart = distances(self.scaled, other.scaled, _BLUR)
        scales = self.log_amplitudes[..., None] + other.log_amplitudes[:, :, None]
        smooth, rough = scales.sub_(apart).exp_().unbind(1)
        return (smooth + rough).addcmul_(smooth, apart[:, 0]).baddbmm_(self.basis, other.basis.mT)
