"""What the series of a panel have in common, which is most of what is known of a new one."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from taskwise.series.history import History, Seasons
from taskwise.series.seasons import Decomposition

_USUAL_NOISE = 0.2
_ENOUGH_SERIES = 40


@dataclass(frozen=True)
class Panel:
    """Means over a panel's series. Every tensor leads with the panel, or with the series that it is for.

    Attributes:
        short: (P, m) the short season's indices by the clock's phase, as `long` has the long season's.
        growth: (P,) the recent change of amounts per step, as a share of their level.
        noise: (P,) the usual change from one observation to the next, as a share of a series' size.
        breadth: (P,) the logarithm of the number of series, up to a limit.
    """

    short: Tensor
    long: Tensor
    growth: Tensor
    noise: Tensor
    breadth: Tensor

    @classmethod
    def of(cls, history: History, seasons: Seasons, members: Tensor) -> Self:
        """Measure P panels, where `members` (P, B) is 1 for each series that belongs to each."""
        parts, seen = Decomposition.of(history, seasons), history.seen
        breadth = members.sum(1).clamp(1, _ENOUGH_SERIES).log()
        shares = members * (members.sum(1, keepdim=True) > 2)  # fewer would only repeat their own past
        known = history.counts > seasons.short
        short, long = (
            (shares * known) @ (indices.clamp(-1, 4) * has) / ((shares * known) @ has.float() + 0.3)
            for indices, has in parts.profiles(history, seasons)
        )
        follows = seen[:, 1:] & seen[:, :-1]
        weights = follows * (history.times[1:] / (8 + 2 * seasons.short)).exp()
        changes = (weights * parts.trend.diff()).sum(1) / ((weights * parts.base[:, 1:]).sum(1) + 1e-3)
        amounts = shares * (history.is_amount & (history.counts > 3))
        growth = amounts @ changes.clamp(-0.3 / seasons.short, 0.3 / seasons.short) / (amounts.sum(1) + 0.5)
        noises = (follows * history.values.diff().abs()).sum(1) / follows.sum(1).clamp_min(1)
        varied = members * (noises > 0)
        logarithms = varied @ (noises.clamp_min(1e-4) / _USUAL_NOISE).log() / (varied.sum(1) + 0.5)
        return cls(short, long, growth, _USUAL_NOISE * logarithms.exp(), breadth)

    @classmethod
    def blank(cls, seasons: Seasons) -> Self:
        """Make one panel of zeros, to be filled in."""
        return cls(
            torch.zeros(1, seasons.short), torch.zeros(1, seasons.long), *(torch.zeros(1) for _ in range(3))
        )

    def __getitem__(self, panels: Tensor) -> Self:
        return replace(self, **{name: values[panels] for name, values in vars(self).items()})
