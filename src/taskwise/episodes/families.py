"""Synthetic families of one-dimensional regression tasks, with x uniform on [-5, 5]."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from taskwise.compute.randomness import Keys, integers, normal, uniform
from taskwise.episodes.batch import Episodes


@dataclass(frozen=True)
class Family:
    """`curve(u, x)` is the task that four uniform numbers u pick. Support labels get one of `noises`."""

    curve: Callable[[np.ndarray, np.ndarray], np.ndarray]
    noises: tuple[float, ...] = ()


def _between(low: float, high: float, u: np.ndarray) -> np.ndarray:
    return low + (high - low) * u


def _sine(u: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The family of Chen's code, which the papers' figures appear to come from."""
    return _between(-5, 5, u[0]) * np.sin(x + np.pi * u[1])


def _sine_finn(u: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The MAML paper's: positive amplitudes only."""
    return _between(0.1, 5, u[0]) * np.sin(x + np.pi * u[1])


def _sine_frequency(u: np.ndarray, x: np.ndarray) -> np.ndarray:
    """α sin(βx), as both papers print it."""
    return _between(0.1, 5, u[0]) * np.sin(np.pi * u[1] * x)


def _mixture(u: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Slow sines, fast sines, lines and parabolas: no one set of hyperparameters suits them all."""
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
    """Draws a task and its points. Queries are free of noise.

    `shots` and `queries` may hold one count for each of R stacked runs. With `fewest`, each episode draws
    its shots between that and `shots`.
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

        def side(purpose: str, counts: np.ndarray, noises: tuple[float, ...]) -> tuple[np.ndarray, ...]:
            length = max(1, int(counts.max()))
            x = _between(-5, 5, uniform(keys, purpose, length))
            y = self.family.curve(task, x)
            if noises:
                level = np.take(noises, integers(keys, "level", 0, len(noises) - 1))
                y = y + level[:, None] * normal(keys, "noise", length)
            return x[..., None].astype(np.float32), y.astype(np.float32), np.arange(length) < counts[:, None]

        xs, ys, kept = side("support", shots, self.family.noises)
        xq, yq, asked = side("query", queries, ())
        return Episodes.from_arrays((xs, ys, kept), (xq, yq, asked), keys)
