"""Expected improvement: how far a candidate may beat the best outcome so far."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from taskwise.search.situation import Pick, Situation

_NEIGHBOURHOOD = 0.1  # of a row, as a share of its mean distance from the candidates


def improvement(situation: Situation, sign: float, pending: Tensor) -> Iterator[Pick]:
    """Each untried candidate in turn, by its expected improvement given the earlier picks.

    A row whose outcome is not yet known is supposed to fall short of its mean by one spread. Rows like it
    then promise less. Its close neighbours are held back besides, as one noisy outcome says little of them.

    Args:
        situation: The task, whose outcomes are all finite.
        sign: 1 to maximise, and -1 to minimise.
        pending: The features of rows that are being tried.
    """
    candidates, is_open = situation.candidates, ~situation.copies_of(torch.cat([situation.tried, pending]))
    best = (sign * situation.outcomes).max() if len(situation.tried) else None
    if best is None:  # with nothing to beat, the most promising row sets the mark
        best = (sign * situation.predict(candidates)[0]).max()
    distinctness = _log_distinctness(candidates, pending)
    has_scale = len(situation.outcomes.unique()) > 1  # if not, supposed outcomes would invent one
    if len(pending) and has_scale:
        means, spreads = situation.predict(pending)
        situation = situation.supposing(pending, means - sign * spreads)
    while is_open.any():
        means, spreads = situation.predict(candidates)
        logarithms = log_expected_improvement(sign * means - best, spreads) + distinctness
        logarithms = logarithms.nan_to_num(-1e300, neginf=-1e300)
        logarithm, position = logarithms.where(is_open, -torch.inf).max(0, keepdim=True)
        yield Pick(int(position), "improvement", float(logarithm.exp()))
        is_open &= ~situation.copies_of(candidates[position])
        distinctness += _log_distinctness(candidates, candidates[position])
        if has_scale:
            situation = situation.supposing(candidates[position], (means - sign * spreads)[position])


def _log_distinctness(candidates: Tensor, pending: Tensor) -> Tensor:
    """(n,): the logarithm of a factor that is 0 at each pending row, and 1 away from them all."""
    distances = torch.cdist(pending.flatten(1).double(), candidates.flatten(1).double())
    radii = _NEIGHBOURHOOD * distances.mean(1, keepdim=True).clamp_min(1e-12)
    return (-(-((distances / radii) ** 4)).expm1()).log().sum(0)


def log_expected_improvement(leads: Tensor, spreads: Tensor) -> Tensor:
    """log E max(X, 0) for normal X with these means and deviations. It still orders hopeless candidates."""
    z = (leads / spreads).clamp(-1e5, 1e5)
    behind = -z.abs()
    mills_ratio = math.sqrt(math.pi / 2) * torch.special.erfcx(-behind / math.sqrt(2))
    log_tail = -behind.square() / 2 - math.log(2 * math.pi) / 2 + (behind * mills_ratio).log1p()
    return spreads.log() + torch.where(z > 0, (z + log_tail.exp()).log(), log_tail)  # as h(z) = z + h(−z)
