"""How much wider a forecast's intervals must be, the further ahead it looks."""

from typing import Self

import numpy as np
from pydantic import BaseModel
from torch import Tensor

_BINS = 4
_RANDOM_WALK = 0.5  # its deviation grows as this power of the horizon


class Widening(BaseModel, frozen=True):
    """A power of the horizon, on top of whatever the learner's own spreads do.

    Attributes:
        growth: The power, from 0 to 1.
        reach: The longest horizon that was tested, in steps. Past it, nothing is known, and intervals grow
            at least as a random walk's do.
    """

    growth: float
    reach: float

    @classmethod
    def of(cls, errors: np.ndarray, ahead: np.ndarray) -> Self:
        """Fit a line, on logarithmic axes, to the 90th percentile of the errors in a few bins of horizon."""
        ahead = ahead.clip(1)
        bins = np.searchsorted(np.quantile(ahead, np.arange(1, _BINS) / _BINS), ahead)
        points = [(np.median(ahead[bins == b]), np.quantile(errors[bins == b], 0.9)) for b in np.unique(bins)]
        horizons, percentiles = np.log(np.clip(points, 1e-12, None)).T
        growth = np.polyfit(horizons, percentiles, 1)[0] if len(points) > 1 else 0.0
        return cls(growth=float(np.clip(growth, 0, 1)), reach=float(ahead.max()))

    def factor(self, ahead: Tensor) -> Tensor:
        """What multiplies the width of an interval that many steps ahead."""
        untested = (ahead / self.reach).clamp_min(1) ** max(_RANDOM_WALK - self.growth, 0.0)
        return ahead.clamp_min(1) ** self.growth * untested
