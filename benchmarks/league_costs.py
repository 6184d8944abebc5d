"""What the defaults for tables cost on made-up tables, and what the process's approximations lose.

python benchmarks/league_costs.py [million] [classes] [approximation]
"""

import resource
import sys
import time
import warnings

import numpy as np
import pandas as pd
import torch

import taskwise
from taskwise.learners import Process


def made_table(tasks: int, rows: int, seed: int = 0) -> pd.DataFrame:
    """Eight columns, with a shared step, and each task's own level, slopes and wave. The noise is 0.5."""
    random, task = np.random.default_rng(seed), np.repeat(np.arange(tasks), rows)
    x = random.normal(size=(len(task), 8)).astype("f4")
    level, phase = random.normal(size=(2, tasks))[:, task]
    slopes = (x * random.normal(0.5, 0.2, (tasks, 8)).astype("f4")[task]).sum(1)
    y = level + slopes + np.sin(2 * x[:, 0] + 2 * phase) + (x[:, 1] * x[:, 2] > 0)
    return pd.DataFrame(x).add_prefix("x").assign(task=task, y=y + random.normal(0, 0.5, len(y)))


def million() -> None:
    run = taskwise.fit(made_table(300, 100), task="task", target="y")
    rows, started = made_table(10_000, 100, seed=1), time.perf_counter()
    model = run.adapt(rows)
    adapted = time.perf_counter()
    model.predict_distribution(rows).quantile([0.05, 0.5, 0.95])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"A million rows in 10,000 tasks, with {' + '.join(run.config.blend) or run.config.learner.name}: "
        f"{adapted - started:.0f} seconds to adapt, {time.perf_counter() - adapted:.0f} for three "
        f"quantiles, {peak:.2f} GB at the peak"
    )


def classes() -> None:
    rows = made_table(100, 60)
    rows["y"] = pd.qcut(rows["y"], 20, labels=False).map("class {}".format)
    started = time.process_time()
    taskwise.fit(rows, task="task", target="y")
    print(f"20 classes, 6,000 rows in 100 tasks: {time.process_time() - started:.0f} CPU seconds to fit")


@torch.no_grad()
def compare(meta: taskwise.MetaLearner, rows: int, scale: tuple[float, float]) -> None:
    table = made_table(3, rows + 500, seed=2)
    inputs = meta.encoder(torch.tensor(table.filter(like="x").to_numpy())).view(3, rows + 500, -1)
    targets = (torch.tensor(table["y"].to_numpy("f4")).view(3, -1) - scale[0]) / scale[1]
    support = taskwise.Examples.of(inputs[:, :rows], targets[:, :rows])
    exact, near = (
        learner.fit(support, meta.policy(support)).distribution(inputs[:, rows:])
        for learner in (Process(meta.problem, anchors=rows, rank=rows), Process(meta.problem, rank=32))
    )
    errors = [(said.mean[..., 0] - targets[:, rows:]).square().mean().sqrt() for said in (near, exact)]
    gap = ((near.mean - exact.mean)[..., 0] / exact.spread).square().mean().sqrt()
    print(
        f"{rows:,} rows a task, against the exact process: RMSE x {errors[0] / errors[1]:.3f}, means off by "
        f"{gap:.3f} of a spread, spreads x {(near.spread / exact.spread).mean():.3f}"
    )


def approximation() -> None:
    train = made_table(300, 100)
    run = taskwise.fit(train, task="task", target="y", learner="gp")
    for rows in (100, 256, 1000, 3000):
        compare(run.metalearner, rows, (train["y"].mean(), train["y"].std()))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or ("million", "classes", "approximation"):
        {"million": million, "classes": classes, "approximation": approximation}[name]()
