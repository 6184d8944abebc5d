"""What each domain method does with a feature that tells the class in the sources and flips in the target."""

import numpy as np
import timing  # noqa: F401  (it quietens the progress notes)

import taskwise
from taskwise.domains.methods import METHODS
from taskwise.evaluation import estimate
from taskwise.evaluation.result import shown

SIZE, SEEDS = 1000, 3
PROBLEMS = {  # how often the shortcut agrees with the class, in three sources and then in the target
    "flips only in the target": (0.95, 0.9, 0.8, 0.1),
    "flips in one source too": (0.95, 0.9, 0.3, 0.1),
}


def problem(agreements: tuple[float, ...], seed: int) -> tuple[np.ndarray, ...]:
    """The stable feature alone gives Φ(1) = 84% everywhere. Three more features are noise."""
    random, domains = np.random.default_rng(seed), np.repeat(np.arange(len(agreements)), SIZE)
    signs, x = random.choice([-1, 1], len(domains)), random.normal(size=(len(domains), 5))
    x[:, 0] += signs
    x[:, 1] = 0.1 * x[:, 1] + signs * np.where(random.random(len(x)) < np.take(agreements, domains), 1, -1)
    return x.astype("f4"), signs > 0, domains.astype(str)


def accuracy(method: str, agreements: tuple[float, ...], seed: int) -> float:
    return taskwise.fit_domains(problem(agreements, seed), method=method, holdout="3", seed=seed).mean


if __name__ == "__main__":
    print("method", *PROBLEMS, sep=" | ")
    for method in METHODS:
        scores = [
            estimate(np.array([accuracy(method, case, s) for s in range(SEEDS)]))
            for case in PROBLEMS.values()
        ]
        print(method, *(shown("accuracy", score.mean, score.ci95) for score in scores), sep=" | ", flush=True)
