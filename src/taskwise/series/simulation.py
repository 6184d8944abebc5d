"""Made-up panels of series, on which the starting policy is meta-trained.

A series is a level, a trend, a cycle, seasons and noise, seen as an amount, a count or a signed number. How
much there is of each is drawn for the panel, and varies around that from series to series.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import ndtr

from taskwise.series.history import History, Seasons
from taskwise.series.lessons import Lessons

_QUERIES, _BATCH = 6, 256


class Frequency(NamedTuple):
    """A kind of calendar.

    Attributes:
        share: How much of the training is of this kind.
        lengths: The range of a panel's usual length, in steps.
        horizon: How far ahead it is usually forecast.
        pace: The logarithm of a usual growth per step, relative to a month's.
        open: For each step of the longest season that has closed times, whether it is observed.
    """

    share: float
    seasons: Seasons
    lengths: tuple[int, int]
    horizon: int
    pace: float
    open: tuple[bool, ...] = (True,)


FREQUENCIES = [
    Frequency(0.12, Seasons(), (8, 60), 8, 2.3),
    Frequency(0.04, Seasons(), (20, 250), 30, -0.5),
    Frequency(0.16, Seasons(4), (10, 130), 10, 1.1),
    Frequency(0.28, Seasons(12), (16, 220), 24, 0.0),
    Frequency(0.11, Seasons(52), (40, 312), 30, -1.5),
    Frequency(0.04, Seasons(7, 365), (20, 200), 28, -2.3),
    Frequency(0.07, Seasons(7, 365), (200, 1300), 45, -3.2),
    Frequency(0.02, Seasons(7, 365), (60, 900), 45, -3.0, (True,) * 5 + (False,) * 2),
    Frequency(0.06, Seasons(24, 168), (100, 1008), 72, -4.5),
    Frequency(0.01, Seasons(24, 168), (170, 1008), 72, -4.5, tuple(8 <= hour < 19 for hour in range(24))),
    Frequency(0.01, Seasons(48, 336), (300, 1500), 96, -5.0),
    Frequency(0.005, Seasons(96, 672), (500, 2000), 96, -5.5),
    Frequency(0.015, Seasons(7), (20, 300), 21, -2.3),
    Frequency(0.02, Seasons(2), (8, 60), 6, 1.7),
    Frequency(0.02, Seasons(6), (12, 150), 12, 0.0),
    Frequency(0.02, Seasons(26), (30, 200), 26, -0.8),
]


@dataclass(frozen=True)
class _Draws:
    """Random (B, 1) settings and (B, T) processes, for B series that belong to these `panels`."""

    rng: np.random.Generator
    panels: np.ndarray
    steps: int
    variety: np.ndarray

    def shared(self, values: np.ndarray) -> np.ndarray:
        return values[self.panels]

    def normal(self, mean: float = 0.0, deviation: float = 1.0) -> np.ndarray:
        """A normal setting, of whose variance the share `variety` is each series' own."""
        common, own = self.rng.standard_normal((2, len(self.panels), 1))
        mixed = np.sqrt(1 - self.variety) * self.shared(common) + np.sqrt(self.variety) * own
        return mean + deviation * mixed

    def scale(self, median: float | np.ndarray, deviation: float) -> np.ndarray:
        return median * np.exp(self.normal(0, deviation))

    def uniform(self, low: float, high: float) -> np.ndarray:
        return low + (high - low) * ndtr(self.normal())

    def chance(self, probability: float | np.ndarray) -> np.ndarray:
        return self.uniform(0, 1) < probability

    def of_panel(self, low: float = 0.0, high: float = 1.0) -> np.ndarray:
        return self.shared(self.rng.uniform(low, high, (len(self.panels), 1)))

    def events(self, probability: float | np.ndarray) -> np.ndarray:
        return self.rng.random((len(self.panels), self.steps)) < probability

    def noise(self, together: float | np.ndarray = 0.0, width: int | None = None) -> np.ndarray:
        """White noise, of whose variance a panel's series share the part `together`."""
        common, own = self.rng.standard_normal((2, len(self.panels), width or self.steps), np.float32)
        return np.sqrt(together) * self.shared(common) + np.sqrt(1 - together) * own

    def heavy(self, together: float | np.ndarray = 0.0) -> np.ndarray:
        return self.noise(together) * np.exp(self.uniform(0, 0.55) * self.noise())


def simulated_lessons(count: int, seed: int = 0) -> Lessons:
    """Simulate about so many series, and run the experts on all but the last horizon of each."""
    rng, batch = np.random.default_rng(seed), int(np.clip(count // 200, 20, _BATCH))
    drawn = rng.choice(len(FREQUENCIES), count // batch, p=[frequency.share for frequency in FREQUENCIES])
    return Lessons.joined([_lessons(rng, FREQUENCIES[which], batch) for which in drawn])


def _lessons(rng: np.random.Generator, frequency: Frequency, count: int) -> Lessons:
    sizes = rng.choice([1, 2, 4, 8, 16, 40], count, p=[0.38, 0.1, 0.17, 0.17, 0.12, 0.06])
    panels = np.repeat(np.arange(count), sizes)[:count]
    usual = np.exp(rng.uniform(*np.log(frequency.lengths)))
    past, horizon = min(round(1.3 * usual), frequency.seasons.memory), frequency.horizon
    draw = _Draws(rng, panels, past + horizon, rng.uniform(0.1, 0.8, (count, 1))[panels])
    values = _observed(draw, frequency, past)

    is_new = (rng.random(count) < 0.12) & (np.diff(panels, prepend=-1) == 0)
    lengths = np.where(draw.of_panel() < 0.5, past, past * draw.uniform(0.35, 1))
    lengths[is_new] = np.exp(rng.uniform(0, np.log(min(past, 60)), (is_new.sum(), 1))) + 0.5
    times = np.arange(draw.steps) - past + 1
    phases = (times + draw.of_panel(0, 168).astype(int)) % len(frequency.open)
    is_open = np.array(frequency.open)[phases]
    seen = (
        is_open & ~draw.events(draw.chance(0.1) * draw.uniform(0, 0.6) ** 2) & (-times < lengths.astype(int))
    )
    seen[:, past - 1] = True
    spread_out = (np.arange(_QUERIES) + rng.random((count, _QUERIES))) / _QUERIES
    ahead = 1 + (horizon * spread_out**1.5).astype(int)
    truths = np.take_along_axis(np.where(is_open, values, np.nan), past - 1 + ahead, 1)
    history = History.on_grid(
        *map(torch.from_numpy, (values[:, :past], seen[:, :past], np.zeros(count, int)))
    )
    return Lessons.of(history, frequency.seasons, *map(torch.from_numpy, (panels, ~is_new, ahead, truths)))


def _observed(draw: _Draws, frequency: Frequency, past: int) -> np.ndarray:
    """Return (B, T) amounts, counts or signed numbers."""
    kind = draw.of_panel()
    is_count, is_signed = kind < 0.24, kind > 0.92
    noise = draw.scale(0.05, 1.1).clip(0, 0.6)
    slow = _slow_movement(draw, frequency, noise)
    slow = (slow - slow[:, past * 2 // 3, None]).clip(-5, 5)
    season = sum(_season(draw, length, noise, place) for place, length in enumerate(frequency.seasons))
    weather = _wandering(draw, 1 - draw.scale(0.3, 0.8).clip(0, 1) / frequency.seasons.short, 0.5)
    weather = _filtered(weather, rounding := 1 - 3 / max(frequency.seasons.short, 3)) * (1 - rounding)
    feels_weather = draw.chance(0.5 if frequency.seasons.short > 12 else 0.15)
    season = season * (1 + feels_weather * draw.normal(0, 0.25) * weather)
    slow = slow + feels_weather * draw.scale(0.3 * noise**0.5, 0.6) * weather
    noise = noise * np.where(feels_weather, draw.uniform(0, 1) ** 2, 1)
    volatility = np.exp(draw.chance(0.4) * draw.uniform(0, 0.5) * _wandering(draw, draw.uniform(0.9, 1)))
    slips = draw.events(draw.chance(0.3) * draw.scale(0.02, 0.8)) * (draw.noise() + draw.normal(0.4, 0.6))
    quick = noise * (draw.chance(0.85) * volatility * draw.heavy(draw.of_panel(0, 0.5)) + 4 * slips)

    # Growth lies between linear and exponential, and swings between a fixed size and a share of the level.
    power = draw.uniform(-0.3, 1.3).clip(1e-3, 1)
    level = np.where(slow > 0, (1 + power * slow.clip(0)) ** (1 / power), np.exp(slow))
    swings = np.expm1((season + quick).clip(-5, 4))
    amounts = (level + swings * level ** draw.uniform(0.1, 1.8).clip(0, 1)).clip(0.02 * level)
    amounts = amounts * _availability(draw, frequency, np.where(is_count, 0.3, 0.04))

    rates = amounts * draw.scale(2.5, 2.0)
    shape = draw.scale(3 + rates.mean(1, keepdims=True), 1.3)
    packs = 1 + draw.chance(0.15) * draw.rng.poisson(draw.scale(3.0, 1.0), rates.shape)
    counts = draw.rng.poisson((rates * draw.rng.gamma(shape, 1 / shape, rates.shape)).clip(0, 1e9)) * packs
    counts = counts * np.where(draw.of_panel() < 0.15, draw.rng.lognormal(0, 0.4, rates.shape), 1)
    signed = slow + season + quick + draw.normal(0, 2) * noise
    return np.where(is_count, counts, np.where(is_signed, signed, amounts))


def _slow_movement(draw: _Draws, frequency: Frequency, noise: np.ndarray) -> np.ndarray:
    """Return the log of the level: a drift, a wandering slope, a random walk with jumps, and a cycle."""
    pace, together = np.exp(frequency.pace), draw.of_panel(0, 0.5)
    drift = draw.chance(0.8) * draw.scale(0.0035 * pace, 0.7) * draw.normal(0.6, 1)
    memory = 1 - draw.scale(0.1 * pace**0.4, 1.0).clip(0.002, 0.8)
    slope = draw.chance(0.6) * draw.scale(0.0025 * pace**0.8, 1.0) * _wandering(draw, memory, together)
    walk = draw.chance(0.8) * draw.scale(noise**0.6 * 0.07 * pace**0.35, 0.9) * draw.heavy(together)
    jumps = draw.events(draw.chance(0.3) * draw.scale(0.012 * pace**0.4, 0.8)) * draw.noise()
    cycle = _wandering(draw, 1 - draw.scale(0.22 * pace**0.35, 0.9).clip(0.005, 0.9), together)
    smooth = _filtered(cycle, rounding := draw.chance(0.4) * draw.uniform(0, 0.85)) * (1 - rounding)
    movement = (drift + slope + walk + jumps * draw.scale(noise**0.5, 0.6)).cumsum(1)
    return movement + draw.chance(0.6) * draw.scale(noise * pace**-0.15, 0.7) * smooth


def _season(draw: _Draws, length: int, noise: np.ndarray, place: int) -> np.ndarray:
    """Return a season that is smooth or jagged, partly the panel's, and changes from cycle to cycle."""
    if length == 1:
        return np.zeros_like(noise)
    together, harmonics = draw.of_panel(-0.2, 1.1).clip(0, 0.98), np.arange(length // 2 + 1)
    sizes = (harmonics > 0) / harmonics.clip(1) ** draw.uniform(-0.2 + np.log10(length) / 3, 2.0)
    sizes /= np.sqrt((sizes**2).mean(1, keepdims=True))

    def profile() -> np.ndarray:
        return np.fft.irfft(np.fft.rfft(draw.noise(together, length)) * sizes, length)

    events = draw.shared(draw.rng.random((len(noise), length)) < min(0.1, 3 / length))
    start = profile() + events * draw.chance(0.4 if length in (12, 52, 365) else 0.15) * 3 * draw.noise(
        0.8, length
    )
    change, cycles = draw.chance(0.7) * draw.scale(0.12, 0.8).clip(0, 0.7), [profile()]
    for _ in range(draw.steps // length):
        cycles.append(np.sqrt(1 - change**2) * cycles[-1] + change * profile())
    steady = draw.uniform(0, 1)
    shape = np.tile(start, len(cycles)) * np.sqrt(steady) + np.hstack(cycles) * np.sqrt(1 - steady)
    size = draw.chance(0.6 if place else 0.78) * draw.scale(0.4 * noise**0.5 / (1 + place), 0.85).clip(0, 0.9)
    return size * shape[:, : draw.steps]


def _availability(draw: _Draws, frequency: Frequency, chance: np.ndarray) -> np.ndarray:
    """Return 0 where nothing could be sold: before a launch, out of stock, or on a closed day of the week."""
    spells = _wandering(draw, 1 - draw.scale(0.01, 1.0).clip(0, 0.2)) > draw.uniform(-2, -0.5)
    times, cycle = np.arange(draw.steps), frequency.seasons.short
    is_closed = draw.chance(0.06 * (cycle in (7, 24))) & (times % cycle < draw.uniform(0, 0.3) * cycle)
    is_launched = times >= draw.chance(chance / 2) * draw.uniform(0, 0.6) * draw.steps
    return (spells | ~draw.chance(chance)) & is_launched & ~is_closed


def _wandering(draw: _Draws, memory: np.ndarray, together: float | np.ndarray = 0.0) -> np.ndarray:
    """Return an autoregression of variance 1, which keeps the share `memory` of its value at each step."""
    shocks = draw.noise(together)
    shocks[:, 1:] *= np.sqrt(1 - memory**2)
    return _filtered(shocks, memory)


def _filtered(shocks: np.ndarray, memory: np.ndarray | float) -> np.ndarray:
    path = shocks.T.copy()
    for step in range(1, len(path)):
        path[step] += np.ravel(memory) * path[step - 1]
    return path.T
