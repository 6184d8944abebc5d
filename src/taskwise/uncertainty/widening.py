"""How a forecast's intervals widen with the horizon, the number of steps that it looks ahead."""

from typing import Self

import numpy as np
from pydantic import BaseModel
from torch import Tensor

_BINS = 4
_RANDOM_WALK = 0.5  # a random walk's standard deviation grows as this power of the horizon


class Widening(BaseModel, frozen=True):
    """Multiplies an interval's width at horizon h by h^growth, on top of the learner's own spread.

    Attributes:
        growth: The exponent, from 0 to 1.
        reach: The longest horizon that calibration tested.
        least_beyond: The least exponent beyond that. It is a random walk's, unless the method's own spread
            is known to grow there.
    """

    growth: float
    reach: float
    least_beyond: float = _RANDOM_WALK

    @classmethod
    def of(cls, errors: np.ndarray, ahead: np.ndarray) -> Self:
        """Fit the exponent as the log-log slope of the errors' 90th percentile over a few bins of horizon."""
        ahead = ahead.clip(1)
        bins = np.searchsorted(np.quantile(ahead, np.arange(1, _BINS) / _BINS), ahead)
        points = [(np.median(ahead[bins == b]), np.quantile(errors[bins == b], 0.9)) for b in np.unique(bins)]
        horizons, percentiles = np.log(np.clip(points, 1e-12, None)).T
        growth = np.polyfit(horizons, percentiles, 1)[0] if len(points) > 1 else 0.0
        return cls(growth=float(np.clip(growth, 0, 1)), reach=float(ahead.max()))

    def factor(self, ahead: Tensor) -> Tensor:
        """Return the factor on an interval's width at each of these horizons."""
        untested = (ahead / max(self.reach, 1)).clamp_min(1) ** max(self.least_beyond - self.growth, 0.0)
        return ahead.clamp_min(1) ** self.growth * untested
