"""The seasonal experts: several estimates of each series' season, from cautious to quick."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from taskwise.compute.devices import precise
from taskwise.series.history import History, Seasons


class Estimator(NamedTuple):
    """One way to estimate a season from what is left of a series without its trend.

    Attributes:
        decay: The weight of a cycle, relative to the one after it.
        multiplies: Whether an amount's season is a share of its level. Otherwise it is added.
        detail: The share of the season's harmonics to keep.
    """

    decay: float
    multiplies: bool = True
    detail: float = 1.0


SHORT = {
    "a steady season": Estimator(0.99),
    "a slowly changing season": Estimator(0.8),
    "a quickly changing season": Estimator(0.4),
    "a smoothed season": Estimator(0.9, detail=0.4),
    "a very smooth season": Estimator(0.9, detail=0.1),
    "a steady season of a fixed size": Estimator(0.93, multiplies=False),
    "a changing season of a fixed size": Estimator(0.55, multiplies=False),
    "the last season as it was": Estimator(0.02, multiplies=False),
}
LONG = {
    "both seasons": Estimator(0.9),
    "both seasons, with the short one changing quickly": Estimator(0.8),
    "both seasons, with the long one as it last was": Estimator(0.3),
    "both seasons, with the long one smoothed": Estimator(0.9, detail=0.12),
}
NAMES = ["no season", *SHORT, "the panel's season", *LONG, "its own short season and the panel's long one"]
"""The G seasonal experts, in order."""

_UNDER_LONG = [2, 3, 2, 2, 2]  # the position of the short season that goes with each long one
_LEAST_FACTOR = 0.3  # dividing by a smaller seasonal factor would magnify the noise too much


@dataclass(frozen=True)
class Decomposition:
    """A series' slow movement, and its seasonal swings around that.

    Attributes:
        trend: (B, T) a centred moving average over one short season.
        base: (B, T) what a seasonal index multiplies: the trend of an amount, and otherwise 1.
        swings: (B, T) the series less its trend.
        long_base: As `base`, for the long season.
        long_swings: The series less its short season and an average over the long one.
    """

    trend: Tensor
    base: Tensor
    swings: Tensor
    long_base: Tensor
    long_swings: Tensor

    @classmethod
    def of(cls, history: History, seasons: Seasons) -> Self:
        """Estimate the trend and the season in turn, so that neither gaps nor the ends bias the trend."""
        values, seen = history.values, history.seen

        def base_of(trend: Tensor) -> Tensor:
            return trend.clamp_min(0.02).where(history.is_amount[:, None], 1)

        trend, adjusted = _centred_mean(values, history, seasons.short), values
        for _ in range(2 * (seasons.short > 1)):
            swings, base = (_cycles(x * seen, seasons.short).sum(1) for x in (values - trend, base_of(trend)))
            index = (swings / (base + 0.2)).repeat(1, -(-values.shape[1] // seasons.short))
            adjusted = values - base_of(trend) * index[:, -values.shape[1] :]
            trend = _centred_mean(adjusted, history, seasons.short)
        slow = _centred_mean(adjusted, history, seasons.long) if seasons.long > 1 else trend
        swings = _tamed(values - trend, base_of(trend), seen)
        return cls(trend, base_of(trend), swings, base_of(slow), _tamed(adjusted - slow, base_of(slow), seen))

    def profiles(self, history: History, seasons: Seasons) -> list[tuple[Tensor, Tensor]]:
        """Return each season's (B, m) mean indices by the clock's phase, and which phases were seen."""
        profiles = []
        pairs = (self.swings, self.base), (self.long_swings, self.long_base)
        for length, (swings, base) in zip(seasons, pairs, strict=True):
            sums, bases = (_cycles(x * history.seen, length) for x in (swings, base))
            ages = torch.arange(sums.shape[1] - 1, -1, -1, device=sums.device)
            sums, bases = (0.9 ** ages.float() @ x for x in (sums, bases))
            phases = (torch.arange(length, device=sums.device) - history.end[:, None] - 1) % length
            profiles.append(((sums / (bases + 1e-6)).gather(1, phases), bases.gather(1, phases) > 0))
        return profiles


@dataclass(frozen=True)
class SeasonalIndices:
    """What each of the G seasonal experts makes of B series.

    Attributes:
        past: (B, G, T) each step's index. A series' own are estimated without that step's cycle, so that an
            expert's errors in the past are fair.
        short: (B, G, m) the index of each of the next m steps in the short season, as `long` is in the long.
        multiplies: (B, G) 1 where the forecast is level · (1 + index), and 0 where it is level + index.
    """

    past: Tensor
    short: Tensor
    long: Tensor
    multiplies: Tensor

    @classmethod
    def of(cls, history: History, parts: Decomposition, panel_short: Tensor, panel_long: Tensor) -> Self:
        """Estimate the seasons. The panel's (B, m) indices are by the clock's phase, and give the lengths."""
        steps, seen = history.values.shape[1], history.seen
        own = _estimates(list(SHORT.values()), parts.swings, parts.base, seen, panel_short.shape[1])
        short = torch.cat([torch.zeros_like(own[:, :1]), own, _unrolled(panel_short, history)], 1)
        own = _estimates(list(LONG.values()), parts.long_swings, parts.long_base, seen, panel_long.shape[1])
        long = torch.cat([own, _unrolled(panel_long, history)], 1)
        short, long = (
            torch.cat([short, short[:, _UNDER_LONG]], 1),
            pad(long, (0, 0, short.shape[1], 0)),
        )
        kinds = [True, *(each.multiplies for each in SHORT.values()), *[True] * (len(LONG) + 2)]
        multiplies = torch.tensor(kinds, device=seen.device) & history.is_amount[:, None]
        past = short[..., :steps] + long[..., :steps]
        return cls(past, short[..., steps:], long[..., steps:], multiplies.float())


def names_of(seasons: Seasons) -> list[str]:
    """Name the experts for these seasons. One that needs a season which is not there equals another."""
    short = NAMES[: -len(_UNDER_LONG)] if seasons.short > 1 else NAMES[:1] * (len(NAMES) - len(_UNDER_LONG))
    return short + (NAMES[len(short) :] if seasons.long > 1 else [short[place] for place in _UNDER_LONG])


def effects(indices: Tensor, multiplies: Tensor) -> tuple[Tensor, Tensor]:
    """Turn indices into the factor on a level and the term that is added to it."""
    return (1 + multiplies * indices).clamp_min(0), (1 - multiplies) * indices


def adjusted(values: Tensor, trend: Tensor, factor: Tensor, term: Tensor) -> Tensor:
    """Take a season out of the values. Where its factor is near 0, as on closed days, the trend stays."""
    return trend + (values - term - trend * factor) / factor.clamp_min(_LEAST_FACTOR)


def _estimates(
    estimators: list[Estimator], swings: Tensor, base: Tensor, seen: Tensor, length: int
) -> Tensor:
    """Return (B, estimators, T + length) indices, each a weighted mean over the cycles other than its own."""
    if length == 1:
        return swings.new_zeros(len(swings), len(estimators), swings.shape[1] + 1)
    sums, bases, counts = (_cycles(x * seen, length) for x in (swings, base, torch.ones_like(base)))
    cycles = torch.arange(sums.shape[1] + 1, device=sums.device)
    distances = (cycles[:, None] - cycles[:-1]).abs()
    estimates = []
    for decay, multiplies, detail in estimators:
        weights = (decay ** (distances - 1.0)).clamp_min(1e-12).masked_fill(distances == 0, 0)
        indices = weights @ sums / (weights @ (bases if multiplies else counts) + 1e-15)
        if detail < 1:
            harmonics = torch.arange(length // 2 + 1, device=sums.device) / max(detail * length / 2, 1.0)
            indices = torch.fft.irfft(torch.fft.rfft(indices) * (2 - harmonics).clamp(0, 1), length)
        estimates.append(indices.flatten(1)[:, -swings.shape[1] - length :])
    return torch.stack(estimates, 1)


def _unrolled(profile: Tensor, history: History) -> Tensor:
    """Repeat (B, m) indices by the clock's phase over the history and one more cycle, as (B, 1, T + m)."""
    length = profile.shape[1]
    times = torch.arange(1 - history.values.shape[1], length + 1, device=profile.device)
    return profile.gather(1, (history.end[:, None] + times) % length)[:, None]


def _cycles(values: Tensor, length: int) -> Tensor:
    """Fold (B, T) values into (B, cycles, length), so that the last cycle ends with the last step."""
    return pad(values, (-values.shape[1] % length, 0)).unflatten(1, (-1, length))


def _tamed(swings: Tensor, base: Tensor, seen: Tensor) -> Tensor:
    """Limit the swings to five times their usual share of the base, so that one slip is not a season."""
    shares = swings * seen / base
    usual = (shares.square().sum(1, keepdim=True) / seen.sum(1, keepdim=True).clamp_min(1)).sqrt()
    return shares.clamp(-5 * usual, 5 * usual) * base


def _centred_mean(values: Tensor, history: History, length: int) -> Tensor:
    """Average over one cycle around each step. A one-sided window lags, which the series' slope makes up."""
    length, seen, times = length if length > 1 else 5, history.seen, history.times.float()
    half, steps = length // 2, values.shape[1]
    stacked = torch.stack(torch.broadcast_tensors(values, times, torch.ones_like(times))) * seen
    sums = pad(precise(stacked), (half + 1, half)).cumsum(2)
    sums = (sums[..., 1:] + sums[..., :-1]) / 2 if length % 2 == 0 else sums  # half weights at both ends
    total, when, count = (sums[..., length : length + steps] - sums[..., :steps]).float()
    mean, when = total / count.clamp_min(0.1), when / count.clamp_min(0.1)
    weights = seen * (times / (3 * length)).exp()
    spread = when - (weights * when).sum(1, keepdim=True) / (weights.sum(1, keepdim=True) + 1e-9)
    slope = (weights * spread * mean).sum(1) / ((weights * spread.square()).sum(1) + length**3 / 50)
    return mean + slope[:, None] * (times - when) * (count > 0)
