"""Tuning the starting policy on one panel, as far as that panel's own past supports."""

import copy
import math

import torch
from torch import Tensor

from taskwise.series.history import History, Seasons
from taskwise.series.lessons import Lessons, teach
from taskwise.series.policy import Policy

_LESSONS, _ORIGINS, _QUERIES, _BATCH = 480, (4, 9), 8, 96
_FEWEST = 24  # forecasts to learn from, and as many to check on


def tune(policy: Policy, panel: History, seasons: Seasons, horizon: int, steps: int, rate: float) -> float:
    """Train on the panel's earlier origins, and keep as much of the change as its later origins confirm.

    The whole change, half of it, or none is kept: whichever has the largest sure gain. That is the mean gain
    less two standard errors or, as series share their luck, the gain at the worst origin if that is less.
    The policy is changed in place, and the share that was kept is returned.
    """
    count = min(max(math.ceil(_LESSONS / len(panel)), _ORIGINS[0]), _ORIGINS[1])
    span = int(panel.spans.median())
    horizon = max(min(horizon, span // 5), 1)
    checks, panel = count // 3, panel[:: math.ceil(len(panel) * count / _LESSONS / 2)]
    stride = max(min(0.6 * horizon, span / 3 / count), 1)
    ages = [horizon + round(stride * number) for number in range(checks)]
    earlier = [ages[-1] + horizon + round(stride * number) for number in range(count - checks)]
    if not (steps and (past := _lessons(panel, seasons, earlier, horizon))):
        return 0.0
    if not (checked := _lessons(panel, seasons, ages, horizon)):
        return 0.0
    (before, _), (later, origins) = past, checked
    tuned, start = copy.deepcopy(policy), copy.deepcopy(policy.state_dict())
    teach(tuned, tuned.parameters(), before, steps, rate, _BATCH)

    def move(share: float) -> None:
        policy.load_state_dict(
            {name: start[name].lerp(end, share) for name, end in tuned.state_dict().items()}
        )

    with torch.no_grad():
        widths = later.widths(quantiles := later.quantiles(policy))
        losses, sure_gains = later.losses(quantiles, widths), {0.0: 0.0}
        for share in (0.5, 1.0):
            move(share)
            gains = losses - later.losses(later.quantiles(policy), widths)
            bounds = [gains[origins == origin].mean() for origin in origins.unique()]
            bounds.append(gains.mean() - 2 * gains.std() / len(gains) ** 0.5)
            sure_gains[share] = float(torch.stack(bounds).min().nan_to_num(-1))
        move(kept := max(sure_gains, key=sure_gains.__getitem__))
    return kept


def _lessons(
    panel: History, seasons: Seasons, ages: list[int], horizon: int
) -> tuple[Lessons, Tensor] | None:
    """Cut every series at each of these `ages`, and give each lesson's origin too. Too few give None."""
    values = (panel.values * panel.size[:, None]).masked_fill(~panel.seen, torch.nan)
    length, device = values.shape[1], values.device
    padded = torch.nn.functional.pad(values, (max(ages), 0), value=torch.nan)
    cut = torch.cat([padded[:, max(ages) - age :][:, : length + horizon] for age in ages])
    origins = torch.arange(len(ages), device=device).repeat_interleave(len(panel))
    ends = torch.cat([panel.end - age for age in ages])
    kept = (
        cut[:, length - 1].isfinite() & cut[:, length:].isfinite().any(1) & (cut[:, :length].abs() > 0).any(1)
    )
    if kept.sum() < _FEWEST:
        return None
    cut, generator = cut[kept], torch.Generator().manual_seed(0)
    offsets = torch.rand(len(cut), _QUERIES, generator=generator).to(device)
    ahead = ((torch.arange(_QUERIES, device=device) + offsets) * horizon / _QUERIES).long() + 1
    history = History.on_grid(cut[:, :length], cut[:, :length].isfinite(), ends[kept])
    truths = cut.gather(1, length - 1 + ahead.clamp_max(horizon))
    origins = origins[kept]
    return Lessons.of(history, seasons, origins, origins >= 0, ahead, truths), origins
