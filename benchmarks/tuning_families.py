"""Simulated campaigns of a reaction, which can be run at any settings."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

SPACE = {
    "temperature": (20.0, 120.0),
    "hours": (1.0, 24.0),
    "catalyst": (0.5, 5.0),
    "cycles": (1, 8),
    "base": ["P2Et", "MTBD", "BTMG"],
}
LIMIT = 0.5
"""The most impurity that is allowed. A campaign's highest yield nearly always has more."""

AIMS = {"limit": {"yield": "maximise"}, "trade-off": {"yield": "maximise", "cost": "minimise"}}
PAST_CAMPAIGNS, PAST_TRIALS = 12, 40


def drawn(count: int, random: np.random.Generator) -> pd.DataFrame:
    """Settings that are uniform over the space."""
    ranges = {name: random.uniform(*SPACE[name], count) for name in ("temperature", "hours", "catalyst")}
    others = {"cycles": random.integers(1, 9, count), "base": random.choice(SPACE["base"], count)}
    return pd.DataFrame(ranges | others)


@dataclass(frozen=True)
class Campaign:
    """One substrate. Its yield has a peak, its cost rises with the effort, and its impurity with the heat.

    Attributes:
        related: Whether the peak and the best base are near those of the other campaigns, or anywhere.
    """

    seed: int
    number: int
    related: bool = True

    def truth(self, settings: pd.DataFrame) -> pd.DataFrame:
        """The outcomes without noise."""
        random = np.random.default_rng([self.seed, self.number])
        low, high = np.transpose(list(SPACE.values())[:4])
        x = (settings[list(SPACE)[:4]].to_numpy(float) - low) / (high - low)
        base = pd.Index(SPACE["base"]).get_indexer(settings["base"])
        peak = random.normal([0.75, 0.6, 0.7, 0.5], 0.12) if self.related else random.uniform(0, 1, 4)
        handicaps = random.normal([0.0, 0.2, 0.5] if self.related else [0.3] * 3, 0.2).clip(0)
        distance = (((x - peak) / random.uniform(0.35, 0.7, 4)) ** 2).sum(1) + handicaps[base]
        effort = x @ (np.array([1.0, 2.0, 4.0, 1.5]) * random.lognormal(0, 0.25, 4))
        heat = x @ random.normal([2.2, 1.0, 0.0, 0.3], 0.2) + 0.5 * x[:, 0] * x[:, 2]
        outcomes = {
            "yield": random.uniform(60, 100) * np.exp(-distance),
            "cost": random.uniform(5, 20) * (1 + effort + np.array([1.0, 0.3, 0.0])[base]),
            "impurity": LIMIT * np.exp(heat - random.normal(1.5, 0.25)),
        }
        return pd.DataFrame(outcomes, settings.index)

    def tried(self, settings: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
        """The settings with their outcomes, which are measured with an error of 2%."""
        truth = self.truth(settings)
        return settings[list(SPACE)].join(truth * random.lognormal(0, 0.02, truth.shape))

    @cached_property
    def everything(self) -> pd.DataFrame:
        """The true outcomes of enough settings to stand for all."""
        return self.truth(drawn(200_000, np.random.default_rng(0)))


def history(seed: int, related: bool = True) -> pd.DataFrame:
    """Past campaigns of random trials, no two of which share a row."""
    random = np.random.default_rng(seed)
    return pd.concat(
        [
            Campaign(seed, number, related).tried(drawn(PAST_TRIALS, random), random).assign(substrate=number)
            for number in range(PAST_CAMPAIGNS)
        ],
        ignore_index=True,
    )


def campaigns(seed: int, count: int, related: bool = True) -> list[Campaign]:
    """New campaigns, which are not in that seed's history."""
    return [Campaign(seed, PAST_CAMPAIGNS + number, related) for number in range(count)]
