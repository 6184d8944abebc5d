"""Expected improvement of the best outcome so far or, with several objectives, of the hypervolume."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from taskwise.models.method import BATCH_NUMBERS
from taskwise.search.surrogates import Mixture


def log_expected_improvement(means: Tensor, spreads: Tensor) -> Tensor:
    """Return log E max(X, 0) for normal X with these means μ and standard deviations σ.

    That is log σ + log h(μ / σ), with h(z) = φ(z) + z Φ(z). It is computed through Mills' ratio, so that it
    still orders candidates whose expected improvement would underflow.
    """
    z = (means / spreads).clamp(-1e5, 1e5)
    negative = -z.abs()
    mills_ratio = math.sqrt(math.pi / 2) * torch.special.erfcx(-negative / math.sqrt(2))
    log_tail = -negative.square() / 2 - math.log(2 * math.pi) / 2 + (negative * mills_ratio).log1p()
    return spreads.log() + torch.where(z > 0, (z + log_tail.exp()).log(), log_tail)  # as h(z) = z + h(−z)


def log_hypervolume_improvement(outcomes: Sequence[Mixture], boxes: Tensor) -> Tensor:
    """Return, for each of Q candidates, the logarithm of the expected volume that it newly dominates.

    An outcome y covers max(y − l, 0) − max(y − u, 0) of a box's side from l to u. The objectives are taken to
    be independent, so a box's expected volume is the product of its expected sides. With one objective there
    is one box, from the best outcome upwards, and this is expected improvement.

    Args:
        outcomes: What is predicted of each objective.
        boxes: (2, boxes, objectives) the corners of the region that is not dominated yet.
    """
    numbers = len(outcomes[0].means) * boxes.shape[1] * 8
    parts = []
    for rows in torch.arange(outcomes[0].means.shape[1]).split(max(1, BATCH_NUMBERS // numbers)):
        sides = [_log_sides(each, rows, boxes[..., axis]) for axis, each in enumerate(outcomes)]
        parts.append(torch.stack(sides).sum(0).logsumexp(0))
    return torch.cat(parts)


def _log_sides(outcome: Mixture, rows: Tensor, ends: Tensor) -> Tensor:
    """Return the (boxes, rows) logarithms of the expected sides, between their (2, boxes) `ends`."""
    levels, places = ends.unique(return_inverse=True)  # the last is infinite, and nothing lies above it
    leads = outcome.means[:, rows] - levels[:-1, None, None]
    above = (
        log_expected_improvement(leads, outcome.spreads[:, rows]) + outcome.log_weights[:, None]
    ).logsumexp(1)
    lower, upper = torch.cat([above, torch.full_like(above[:1], -torch.inf)])[places]
    return lower + (-(upper - lower).clamp_max(0).expm1()).log()
