"""Chen's outer stability against the number of tasks, under the theorem's optimiser and under Adam.

The theorem takes SGD with steps of c / t, bounded gradients, and a fixed number of steps. Its tasks come in a
random order, so the change is averaged over every task that could be left out, each in a twin run.
"""

import numpy as np
from timing import CPU

from taskwise.defaults.recipes import recipe_settings
from taskwise.evaluation import estimate
from taskwise.fitting.preparing import Prepared
from taskwise.studies.frozen_tasks import CLIP, Batch, FrozenOptions, frozen_config
from taskwise.theory.measures import episode_losses
from taskwise.training import Plan, train

TASKS, STEPS, SEEDS, TEST_TASKS = (8, 32, 128), 512, 5, 100
DECAYING = [(step / STEPS, 1 / (step + 1)) for step in range(STEPS)]
OPTIMISERS = {
    "SGD, 0.3 / t": {"optimizer": "plain", "rate": 0.3, "clip": 1.0, "milestones": DECAYING},
    "Adam, 0.001": {},
}


def stability(recipe: str, training: dict, tasks: int, seed: int) -> float:
    """The mean change in a test task's loss when one training task is left out."""
    settings = {f"training.{key}": value for key, value in (training | {"batch": 1, "steps": STEPS}).items()}
    config = frozen_config(
        FrozenOptions(seeds=SEEDS), tasks, 1, recipe_settings(recipe), settings | {"seed": seed}
    )
    batch = Batch([config] * (tasks + 1), Prepared.of_family("sine"), CPU)
    train(batch.job(without=np.arange(-1, tasks)), Plan(STEPS, checks=1, select="last"))
    losses = episode_losses(*batch.test(), TEST_TASKS, CLIP)
    return float(np.abs(losses[1:] - losses[0]).mean())


if __name__ == "__main__":
    for recipe in ("chen-bilevel", "maml"):
        for name, training in OPTIMISERS.items():
            changes = [[stability(recipe, training, n, seed) for seed in range(SEEDS)] for n in TASKS]
            slope = estimate(np.polyfit(np.log(TASKS), np.log(changes), 1)[0])
            means = ", ".join(f"{change:.2g}" for change in np.mean(changes, 1))
            print(f"{recipe}, {name}: {means}; log-log slope {slope.mean:.2f} ± {slope.ci95:.2f}", flush=True)
