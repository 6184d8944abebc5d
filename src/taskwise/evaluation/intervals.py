"""95% confidence intervals that allow for episodes being drawn from the same tasks or classes."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Estimate:
    """A mean, with the half-widths of two 95% confidence intervals.

    Attributes:
        ci95: The half-width for new tasks or classes of the same kind.
        ci95_episodes: The half-width for more episodes of the same tasks or classes, which is what papers
            report.
    """

    mean: float
    ci95: float
    ci95_episodes: float

    @property
    def sign(self) -> int:
        """1 if the whole interval is above zero, -1 if it is below, and otherwise 0."""
        return int(self.mean > self.ci95) - int(self.mean < -self.ci95)


def estimate(values: np.ndarray, units: np.ndarray | None = None) -> Estimate:
    """Estimate the mean of `values`, which has one entry for each of E episodes.

    `units` (E, U) numbers the tasks or classes that each episode was drawn from, padded with -1. Without it
    the episodes are taken to be independent.

    The variance is a cluster jackknife's, which leaves out all episodes of one unit at a time. An episode
    with several units has its sampling noise counted once for each, so that noise is subtracted from the
    jackknife's variance and then added once.
    """
    count, mean = len(values), float(values.mean())
    variance = float(values.var(ddof=1)) if count > 1 else np.nan
    independent = half_width(variance / count, count)
    if units is None:
        return Estimate(mean, independent, independent)
    jackknife_means, remaining = without_each_unit(values, units)
    if (distinct := len(remaining)) < 2:
        return Estimate(mean, independent, independent)
    between = (distinct - 1) * (jackknife_means.var() - variance * (1 / remaining - 1 / count).mean())
    return Estimate(mean, half_width(max(between, 0) + variance / count, min(distinct, count)), independent)


def without_each_unit(values: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the number of the episodes that lack a unit, for each unit that some lack."""
    episode, slot = np.nonzero(units >= 0)
    sizes, sums = np.bincount(units[episode, slot]), np.bincount(units[episode, slot], values[episode])
    kept = (sizes > 0) & (sizes < len(values))
    remaining = len(values) - sizes[kept]
    return (values.sum() - sums[kept]) / remaining, remaining


def half_width(variance: float, count: int) -> float:
    """Return Student's 95% half-width for a mean with this variance, estimated from `count` samples."""
    from scipy.special import stdtrit  # slow to import, and prediction does not need it

    return float(stdtrit(count - 1, 0.975) * np.sqrt(variance)) if count > 1 else float("nan")


def rooted(squares: np.ndarray) -> np.ndarray:
    """Linearise squared errors s, so that `estimate` of the result gives the RMSE r and its interval.

    By the delta method each becomes (s / r + r) / 2, where r = √mean(s).
    """
    root = np.sqrt(squares.mean())
    return (squares / root + root) / 2 if root else squares


def wilson(correct: int, count: int) -> tuple[float, float]:
    """Return Wilson's 95% interval of a proportion, which stays wide when all of a few answers are right."""
    z = 1.96
    centre = (correct + z**2 / 2) / (count + z**2)
    half = z * np.sqrt(correct * (count - correct) / count + z**2 / 4) / (count + z**2)
    return max(0.0, centre - half), min(1.0, centre + half)
