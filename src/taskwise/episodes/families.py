"""Synthetic families of one-dimensional regression tasks, with x uniform on [-5, 5]."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from taskwise.compute.randomness import Keys, integers, normal, uniform
from taskwise.episodes.batch import Episodes, Side


@dataclass(frozen=True)
class Family:
    """A distribution over regression tasks.

    Attributes:
        curve: `curve(u, x)` is the task's function at x, where u holds the four numbers, uniform on [0, 1],
            that define the task.
        noises: Each episode draws one of these as the standard deviation of the noise on its support.
    """

    curve: Callable[[np.ndarray, np.ndarray], np.ndarray]
    noises: tuple[float, ...] = ()


def _between(low: float, high: float, u: np.ndarray) -> np.ndarray:
    return low + (high - low) * u


def _sine(u: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return A sin(x + φ), with A in [-5, 5]. Chen's code uses this, and the papers' figures appear to."""
    return _between(-5, 5, u[0]) * np.sin(x + np.pi * u[1])


def _sine_finn(u: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return A sin(x + φ), with A in [0.1, 5], as in the MAML paper."""
    return _between(0.1, 5, u[0]) * np.sin(x + np.pi * u[1])


def _sine_frequency(u: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return α sin(βx), which is the family as both Chen's and Shu's papers print it."""
    return _between(0.1, 5, u[0]) * np.sin(np.pi * u[1] * x)


def _mixture(u: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return a slow sine, a fast sine, a line or a parabola, so that no fixed hyperparameters suit all."""
    offset = _between(-3, 3, u[2])
    line = _between(-1, 1, u[0]) * x + offset
    parabola = _between(-0.2, 0.2, u[0]) * (x - _between(-2, 2, u[1])) ** 2 + offset
    return np.choose((4 * u[3]).astype(int), [_sine(u, x), _sine(u, 2.5 * x), line, parabola])


FAMILIES = {
    "sine": Family(_sine),
    "sine-finn": Family(_sine_finn),
    "sine-frequency": Family(_sine_frequency),
    "mixture": Family(_mixture, noises=(0.05, 0.5)),
}


@dataclass(frozen=True)
class FamilySampler:
    """Draws a task from a family, and then its support and query points. The queries have no noise.

    Attributes:
        shots: The number of support points, or one such number for each of R stacked runs.
        queries: The number of query points, likewise.
        fewest: If given, each episode draws its number of support points between this and `shots`.
    """

    family: Family
    shots: ArrayLike
    queries: ArrayLike
    fewest: int | None = None

    def __call__(self, keys: Keys, numbers: np.ndarray) -> Episodes:
        shots, queries = (np.repeat(n, len(keys) // np.size(n)) for n in (self.shots, self.queries))
        if self.fewest is not None:
            shots = integers(keys, "shots", self.fewest, shots)
        task = uniform(keys, "task", 4).T[..., None]

        def side(purpose: str, counts: np.ndarray, noises: tuple[float, ...] = ()) -> Side:
            length = max(1, int(counts.max()))
            x = _between(-5, 5, uniform(keys, purpose, length))
            y = self.family.curve(task, x)
            if noises:
                level = np.take(noises, integers(keys, "level", 0, len(noises) - 1))
                y = y + level[:, None] * normal(keys, "noise", length)
            return x[..., None].astype(np.float32), y.astype(np.float32), np.arange(length) < counts[:, None]

        return Episodes.from_arrays(side("support", shots, self.family.noises), side("query", queries), keys)
