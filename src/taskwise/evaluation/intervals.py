"""95% intervals that count distinct tasks or classes, and not only the episodes drawn from them."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Estimate:
    """A mean and two half-widths.

    Attributes:
        ci95: For new tasks or classes of the same kind.
        ci95_episodes: For more episodes of these same ones. Papers report this.
    """

    mean: float
    ci95: float
    ci95_episodes: float

    @property
    def sign(self) -> int:
        """1 or -1 if the whole interval is on that side of zero, and else 0."""
        return int(self.mean > self.ci95) - int(self.mean < -self.ci95)


def estimate(values: np.ndarray, units: np.ndarray | None = None) -> Estimate:
    """The mean of one value for each episode. `units` (E, U) names what each was drawn from; -1 pads.

    The variance is the jackknife's, leaving out all episodes of one unit at a time. Where an episode
    has several units, the jackknife counts its sampling noise once for each, so that noise is taken
    out and put back once.
    """
    count, mean = len(values), float(values.mean())
    spread = float(values.var(ddof=1)) if count > 1 else np.nan
    simple = half_width(spread / count, count)
    if units is None:
        return Estimate(mean, simple, simple)
    episode, slot = np.nonzero(units >= 0)
    sizes, sums = np.bincount(units[episode, slot]), np.bincount(units[episode, slot], values[episode])
    kept = (sizes > 0) & (sizes < count)
    if (distinct := int(kept.sum())) < 2:
        return Estimate(mean, simple, simple)
    left = count - sizes[kept]
    without = (values.sum() - sums[kept]) / left
    between = (distinct - 1) * (without.var() - spread * (1 / left - 1 / count).mean())
    return Estimate(mean, half_width(max(between, 0) + spread / count, min(distinct, count)), simple)


def half_width(variance: float, count: int) -> float:
    """Student's, for a mean with this variance that was estimated from `count` things."""
    from scipy.special import stdtrit  # slow to import, and predicting needs none of it

    return float(stdtrit(count - 1, 0.975) * np.sqrt(variance)) if count > 1 else float("nan")


def rooted(squares: np.ndarray) -> np.ndarray:
    """Values whose mean is the root of the mean square, and whose spread is that root's (delta method)."""
    root = np.sqrt(squares.mean())
    return (squares / root + root) / 2 if root else squares


def wilson(correct: int, count: int) -> tuple[float, float]:
    """The 95% interval of a share. It stays wide when all of a few are right."""
    z = 1.96
    centre = (correct + z**2 / 2) / (count + z**2)
    half = z * np.sqrt(correct * (count - correct) / count + z**2 / 4) / (count + z**2)
    return max(0.0, centre - half), min(1.0, centre + half)
