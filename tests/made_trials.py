"""Small histories of trials with a known best setting."""

from functools import cache

import numpy as np
import pandas as pd

import taskwise

ONE_MODEL = {"data.folds": 0, "data.held_out": (0, 0)}


def make_trials(tasks=8, rows=40, seed=0, first=0):
    """No two tasks try the same settings, and their losses differ in scale by a factor of up to a million.

    The best rate is near 0.001, give or take half a power of ten. Only `sgd` has a momentum, which is best
    at 0.8. Rates above 0.3 diverge, and those above 0.6 fail.
    """
    random, frames = np.random.default_rng(seed), []
    for task in range(first, first + tasks):
        rate, method = 10 ** random.uniform(-6, 0, rows), random.choice(["adam", "sgd", "lion"], rows)
        momentum = np.where(method == "sgd", random.uniform(0, 1, rows), np.nan)
        handicap = np.where(method == "sgd", 4 * (momentum - 0.8) ** 2, 1 + (method == "lion"))
        loss = 10 ** random.uniform(-3, 3) * (1 + (np.log10(rate) - random.normal(-3, 0.5)) ** 2 + handicap)
        loss = np.select([rate > 0.6, rate > 0.3], [np.nan, 1e20], loss)
        settings = {"rate": rate, "method": method, "momentum": momentum}
        frames.append(pd.DataFrame({"job": f"job{task}", **settings, "loss": loss}))
    return pd.concat(frames, ignore_index=True)


def fit_trials(frame, goal="minimise", settings=ONE_MODEL, **options):
    return taskwise.fit(frame, task="job", target="loss", goal=goal, steps=10, set=settings, **options)


@cache
def trials_run():
    """A cross-validated run, which the tests share."""
    return fit_trials(make_trials(), settings={"data.folds": 3, "validation.calibration_episodes": 30})


def new_task(rows=300, seed=1):
    return make_trials(1, rows, seed, first=100 + seed)


SPACE = {"temperature": (20.0, 120.0), "cycles": (1, 8), "base": ["P2Et", "MTBD"]}


def reacted(settings, campaign):
    """The yield peaks near 90 degrees, but the impurity passes 0.5 near 70. A cycle adds yield and cost."""
    random, heat = np.random.default_rng(campaign), settings["temperature"].astype(float)
    peak = np.exp(-(((heat - random.normal(90, 5)) / 50) ** 2)) - 0.2 * (settings["base"] == "MTBD")
    outcomes = {
        "yield": (random.uniform(20, 30) * (1 + peak) * (1 - 0.7 ** settings["cycles"])).round(3),
        "cost": (random.uniform(5, 20) * (settings["cycles"] + heat / 100)).round(3),
        "impurity": (0.5 + (heat - random.normal(70, 3)) / 150).round(4),
    }
    return settings[list(SPACE)].assign(**outcomes, substrate=f"s{campaign}")


def make_campaign(campaign, rows=20):
    random = np.random.default_rng([campaign, rows])
    settings = {
        "temperature": random.uniform(20, 120, rows).round(1),
        "cycles": random.integers(1, 9, rows),
        "base": random.choice(SPACE["base"], rows),
    }
    return reacted(pd.DataFrame(settings), campaign)


def make_campaigns():
    return pd.concat(map(make_campaign, range(10)), ignore_index=True)


@cache
def laboratory_run():
    """Two objectives and a measured outcome."""
    few = {"data.folds": 0, "data.held_out": (0.2, 0.2), "validation.calibration_episodes": 20}
    roles = {"target": ["yield", "cost"], "goal": ["maximise", "minimise"], "measured": "impurity"}
    return taskwise.fit(make_campaigns(), task="substrate", **roles, steps=10, set=few)
