"""What a planner would forecast without a model: the last value, last season's, or plain smoothing."""

import numpy as np
import torch
from torch import Tensor

from taskwise.episodes import Episodes, Examples
from taskwise.scenarios.baselines import Baseline
from taskwise.scenarios.baselines.simple import support_mean
from taskwise.series.smoothing import smoothed

_DECAYS = [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98]
_SMOOTHED = 200  # rows of each history


def series_baselines(steps: np.ndarray, season: int) -> dict[str, Baseline]:
    """Return the baselines for rows at these numbered `steps`. A support's rows must be in order of time."""
    numbers = torch.from_numpy(steps)

    def last_season(episodes: Episodes) -> Tensor:
        support, ages = episodes.support, numbers[episodes.query.inputs][..., None]
        matches = ((ages - numbers[support.inputs][:, None]) % season == 0) & support.mask[:, None]
        latest = (matches * torch.arange(1, matches.shape[2] + 1)).argmax(2)
        return support.targets.gather(1, latest).where(matches.any(2), _last_value(episodes)[..., 0])[
            ..., None
        ]

    seasonal = {"last season's value": last_season} if season > 1 else {}
    return {
        "last value": _last_value,
        **seasonal,
        "plain smoothing": _smoothing,
        "support mean": support_mean,
    }


def _latest(support: Examples, count: int) -> tuple[Tensor, Tensor]:
    """Return each support's last targets, with any padding at the start, and their mask."""
    places = support.mask.sum(1, keepdim=True) + torch.arange(-min(count, support.mask.shape[1]), 0)
    return support.targets.gather(1, places.clamp_min(0)) * (places >= 0), places >= 0


def _last_value(episodes: Episodes) -> Tensor:
    return _latest(episodes.support, 1)[0].expand_as(episodes.query.mask)[..., None]


def _smoothing(episodes: Episodes) -> Tensor:
    """Simple exponential smoothing, at the rate of each series' least squared error one step ahead."""
    values, mask = _latest(episodes.support, _SMOOTHED)
    levels = smoothed(values, mask, _DECAYS, values.shape[1])
    errors = ((values[:, None, 1:] - levels[..., :-1]).square() * mask[:, None, :-1]).sum(2)
    return levels[..., -1].gather(1, errors.argmin(1, keepdim=True)).expand_as(episodes.query.mask)[..., None]
