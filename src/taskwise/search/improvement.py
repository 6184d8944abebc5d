"""Expected improvement: E max(y − best, 0) for a candidate's outcome y and the best outcome so far."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from taskwise.search.state import Pick, SearchState

_PENALTY_RADIUS = 0.1  # around a pending row, as a share of its mean distance from the candidates


def improvement(state: SearchState, sign: float, pending: Tensor) -> Iterator[Pick]:
    """Yield each untried candidate in turn, by its expected improvement given the earlier picks.

    Two things spread a batch out. A pending or picked row is given a made-up outcome, one standard deviation
    worse than its predicted mean, so that rows like it promise less. And its close neighbours are penalised
    directly, because one noisy outcome barely moves their predictions.

    Args:
        state: The task, whose outcomes are all finite.
        sign: 1 to maximise, and -1 to minimise.
        pending: The features of rows that are being tried, and have no outcome yet.
    """
    candidates, is_untried = state.candidates, ~state.copies_of(torch.cat([state.tried, pending]))
    # With no outcome yet, the best predicted mean is the value to beat.
    best = (sign * (state.outcomes if len(state.tried) else state.predict(candidates)[0])).max()
    log_penalty = _log_penalty(candidates, pending)
    has_scale = len(state.outcomes.unique()) > 1  # if not, made-up outcomes would set the task's scale
    if len(pending) and has_scale:
        means, spreads = state.predict(pending)
        state = state.with_outcomes(pending, means - sign * spreads)
    while is_untried.any():
        means, spreads = state.predict(candidates)
        log_scores = log_expected_improvement(sign * means - best, spreads) + log_penalty
        log_scores = log_scores.nan_to_num(-1e300, neginf=-1e300)
        log_score, position = log_scores.where(is_untried, -torch.inf).max(0, keepdim=True)
        yield Pick(int(position), "improvement", float(log_score.exp()))
        is_untried &= ~state.copies_of(candidates[position])
        log_penalty += _log_penalty(candidates, candidates[position])
        if has_scale:
            state = state.with_outcomes(candidates[position], (means - sign * spreads)[position])


def _log_penalty(candidates: Tensor, pending: Tensor) -> Tensor:
    """Return each candidate's Σ log(1 − exp(−(distance / radius)⁴)) over the pending rows."""
    distances = torch.cdist(pending.flatten(1).double(), candidates.flatten(1).double())
    radii = _PENALTY_RADIUS * distances.mean(1, keepdim=True).clamp_min(1e-12)
    return (-(-((distances / radii) ** 4)).expm1()).log().sum(0)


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
