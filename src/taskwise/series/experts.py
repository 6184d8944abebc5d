"""Running every expert on every series, and summing up how each did for the policy to read."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from taskwise.series.history import History, Seasons
from taskwise.series.panel import Panel
from taskwise.series.seasons import Decomposition, SeasonalIndices, adjusted, effects
from taskwise.series.smoothing import Smoothed, carried, smoothed

LAGS = (1, 3, 8, 24)
"""How many observations ahead the levels and trends are scored."""

_DECAYS = (0.985, 0.87)  # errors are averaged over the long run, and over the recent past
_SEASON_DECAYS = [0.0, 0.65, 0.94]  # of the levels under which the seasons are scored
_USUAL = 2  # the level that stands for the series where one is needed
_LEAST_UNIT = 1e-4

SEASON_SCORES, LEVEL_SCORES, FEATURES = len(_SEASON_DECAYS) * len(_DECAYS), len(LAGS) * len(_DECAYS), 200


class States(NamedTuple):
    """All that the experts need to forecast from a series' end, in units of its size.

    Attributes:
        levels: (B, A, G) each level of the series without each season, as `slopes` (B, J, G) has each slope.
        lags: (B, A) how many steps before the end each level stands.
        multiplies: (B, G) as in `SeasonalIndices`.
        unit: (B,) the usual error one step ahead.
        is_amount: (B,) 1 for a series that has never been negative.
    """

    levels: Tensor
    slopes: Tensor
    lags: Tensor
    multiplies: Tensor
    unit: Tensor
    is_amount: Tensor


class Evidence(NamedTuple):
    """What the policy reads. None of it depends on a series' units.

    Attributes:
        seasons: (B, G, scores) the logarithm of each season's errors over the best one's.
        levels: (B, A · J, scores) the same for each pair of a level and a trend.
        features: (B, FEATURES) summaries of those, and of the series itself.
    """

    seasons: Tensor
    levels: Tensor
    features: Tensor


@dataclass(frozen=True)
class Reading:
    """The experts' view of B series.

    Attributes:
        fitted: (B, T) a simple forecast of each past step, from the observation that is `gaps` before it.
    """

    states: States
    indices: SeasonalIndices
    evidence: Evidence
    fitted: Tensor
    gaps: Tensor

    @classmethod
    def of(cls, history: History, seasons: Seasons, panel: Panel) -> Self:
        """Run the experts. `panel` has an entry for each series."""
        parts = Decomposition.of(history, seasons)
        indices = SeasonalIndices.of(history, parts, panel.short, panel.long)
        columns, mask = history.latest(seasons.window)
        values, trend = history.values.gather(1, columns), parts.trend.gather(1, columns)
        times = history.times[columns].float() * mask

        # Each season is scored under a few plain levels, and levels and trends under the best seasons' mean.
        past = indices.past.gather(2, columns[:, None].expand(-1, indices.past.shape[1], -1))
        factors, terms = effects(past, indices.multiplies[..., None])
        versions = adjusted(values[:, None], trend[:, None], factors, terms)
        levels = smoothed(versions, mask[:, None], _SEASON_DECAYS, mask.shape[1])[..., :-1]
        misses = (values[:, None] - terms)[:, :, None, 1:] - levels * factors[:, :, None, 1:]
        season_errors = _mean_errors(misses.flatten(1, 2), mask[:, :-1]).view(len(mask), -1, SEASON_SCORES)
        season_scores = _relative(season_errors)
        trust = (-12 * season_scores[..., :: len(_DECAYS)].mean(2)).softmax(1)[..., None]
        factor, term = (trust * factors).sum(1), (trust * terms).sum(1)
        plain = adjusted(values, trend, factor, term)
        paths = Smoothed.of(plain[:, None], times, mask, panel.growth, mask.shape[1])
        level_errors = torch.cat([_errors_ahead(paths, plain, factor, times, mask, lag) for lag in LAGS], 2)

        ends = Smoothed.of(versions, times, mask, panel.growth, 1)
        doubt = 1 / history.counts.clamp_min(1) ** 1.5  # the panel's noise stands in for a short series' own
        unit = (1 - doubt) * level_errors[..., : len(_DECAYS)].mean(2).amin(1) + doubt * panel.noise
        states = States(
            ends.levels[..., 0].mT,
            ends.slopes[..., 0].mT,
            ends.lags[..., 0],
            indices.multiplies,
            unit.clamp_min(_LEAST_UNIT),
            history.is_amount.float(),
        )
        level_scores, usual = _relative(level_errors), paths.levels[:, 0, _USUAL]
        surprises = (plain - pad(usual[:, :-1], (1, 0))) * factor * pad(mask[:, :-1], (1, 0))
        features = [
            *_of_scores(season_scores, level_scores.unflatten(1, (paths.lags.shape[1], -1))),
            (level_errors.amin(1) / states.unit[:, None] + 0.05).log(),
            *_of_states(paths, indices, states.unit),
            _of_surprises(surprises / states.unit[:, None], mask),
            _of_series(history, seasons, panel, values, mask, states.unit, usual[:, -1]),
        ]
        evidence = Evidence(season_scores, level_scores, torch.cat(features, 1).clamp(-8, 8))

        before = (mask.shape[1] - 1 - history.seen.flip(1).cumsum(1).flip(1)).maximum((~mask).sum(1)[:, None])
        before = before.clamp_max(mask.shape[1] - 1)
        factors, terms = effects(indices.past, indices.multiplies[..., None])
        fitted = (trust * (usual.gather(1, before)[:, None] * factors + terms)).sum(1)
        return cls(states, indices, evidence, fitted, (history.times - times.gather(1, before)).abs())


def _errors_ahead(
    paths: Smoothed, values: Tensor, factor: Tensor, times: Tensor, mask: Tensor, lag: int
) -> Tensor:
    """Return the (B, A · J, decays) mean errors of forecasting `lag` observations ahead from each origin."""
    levels, slopes, lags = paths.levels[:, 0, :, :-lag], paths.slopes[:, 0, :, :-lag], paths.lags[..., :-lag]
    changes = slopes * carried((times[:, lag:] - times[:, :-lag]).clamp_min(0)).mT - values[:, None, lag:]
    misses = (levels[:, :, None] + changes[:, None]).addcmul_(lags[:, :, None], slopes[:, None])
    return _mean_errors(misses.flatten(1, 2), mask[:, :-lag], factor[:, lag:, None])


def _mean_errors(misses: Tensor, mask: Tensor, factor: Tensor | float = 1.0) -> Tensor:
    """Return the (B, E, decays) means of (B, E, W) errors' sizes times a `factor`, favouring the latest."""
    ages = torch.arange(mask.shape[1] - 1, -1, -1, device=mask.device)
    weights = (misses.new_tensor(_DECAYS) ** ages[:, None]).clamp_min(1e-12) * mask[..., None]
    return misses.abs_() @ (factor * weights / (weights.sum(1, keepdim=True) + 1e-9))


def _relative(errors: Tensor) -> Tensor:
    floor = 0.01 * errors.mean(1, keepdim=True) + 1e-5
    return ((errors + floor) / (errors.amin(1, keepdim=True) + floor)).log().clamp_max(3)


def _of_scores(seasons: Tensor, levels: Tensor) -> list[Tensor]:
    """Each season's, level's and trend's score beside its best partner. Small differences are magnified."""
    seasons = seasons.unflatten(2, (-1, len(_DECAYS)))
    levels_alone = levels[..., :: len(_DECAYS)].amin(2)
    best = [seasons[..., 0], seasons[..., 1].amin(2), levels_alone, levels.amin(1)]
    return [(8 * scores.flatten(1)).log1p() for scores in best]


def _of_states(paths: Smoothed, indices: SeasonalIndices, unit: Tensor) -> list[Tensor]:
    """How far the levels lie apart, how steep the slopes are and how large the seasons, in usual errors."""
    levels, slopes = paths.levels[:, 0, :, -1], paths.slopes[:, 0, 1:, -1]
    swings = torch.stack([indices.short[:, 1].abs().mean(1), indices.long[:, -2].abs().mean(1)], 1)
    sizes = torch.cat([levels - levels[:, _USUAL, None], 8 * slopes, swings], 1) / unit[:, None]
    return [sizes.asinh(), sizes[:, levels.shape[1] :].abs().log1p()[:, :4]]


def _of_surprises(surprises: Tensor, mask: Tensor) -> Tensor:
    """The skew, the tails and the memory of a plain level's errors, and the latest of them."""
    tamed, count = surprises.asinh(), mask.sum(1).clamp_min(2) - 1
    lagged = [(tamed[:, lag:] * tamed[:, :-lag]).sum(1) for lag in (1, 2, 4)]
    moments = [tamed.sum(1), tamed.sign().sum(1), (tamed**3).sum(1), tamed.abs().sum(1), *lagged]
    tails = (surprises.square().sum(1) / count).log1p()
    return torch.cat(
        [torch.stack(moments, 1) / count[:, None], tails[:, None], pad(tamed, (2, 0))[:, -2:]], 1
    )


def _of_series(
    history: History,
    seasons: Seasons,
    panel: Panel,
    values: Tensor,
    mask: Tensor,
    unit: Tensor,
    level: Tensor,
) -> Tensor:
    """How long, sparse and coarse a series is, and what kind of calendar and panel it has."""
    counts, ones = history.counts.clamp_min(1).float(), torch.ones_like(unit)
    span = history.spans.clamp_min(1)
    zeros = smoothed((values == 0).float(), mask, [0.0, 0.7, 0.93, 1.0], 1)[..., 0]
    repeats = ((values.diff() == 0) & mask[:, :-1]).sum(1) / mask.sum(1).clamp_min(1)
    columns = [
        counts.log() / 2,
        2 / counts,
        counts / span,
        *((span / length).log().clamp(-1, 3) * (length > 1) for length in seasons),
        *((ones * length).log() / 2 for length in seasons),
        repeats,
        history.is_amount.float(),
        unit.log() / 2,
        (level / unit).asinh() / 2,
        (history.grain / unit).log1p(),
        (panel.noise / unit).log() / 2,
        panel.breadth / 2,
    ]
    return torch.cat([torch.stack(columns, 1), 2 * zeros], 1)
