"""A linear model with crossed random intercepts, whose variances are estimated as it is fitted."""

from dataclasses import dataclass

import numpy as np

_SWEEPS = 8
_SLOPES = 0.5  # the prior variance of a standardised target that all the slopes explain together


@dataclass(frozen=True)
class Effects:
    """A fitted mixed model.

    Attributes:
        slopes: (d, outputs).
        levels: For each factor, (its levels, outputs) shrunken effects. A level without rows has 0.
        task_shrinkage: The noise's variance over that of the tasks' intercepts. A task with n rows keeps
            n / (n + task_shrinkage) of its mean residual.
    """

    slopes: np.ndarray
    levels: list[np.ndarray]
    task_shrinkage: float


def group_sums(codes: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """(count, k): for each code below `count`, the sum of the (n, k) values that have it."""
    return np.stack([np.bincount(codes, column, count) for column in values.T], 1)


def fit_effects(
    inputs: np.ndarray, targets: np.ndarray, tasks: np.ndarray, factors: list[np.ndarray], sizes: list[int]
) -> Effects:
    """Backfit the slopes and each factor's effects in turn, with MacKay's update of the variances.

    The slopes are fitted jointly with the tasks' intercepts, by generalised least squares: in turn they
    would converge slowly for a column that hardly varies within tasks.

    Args:
        inputs: (n, d) standardised columns.
        targets: (n, outputs) centred targets, with a variance of about 1. Outputs share their variances.
        tasks: (n,) each row's task, as a number from 0.
        factors: For each further factor, (n,) each row's level.
        sizes: How many levels each of those factors has.
    """
    groups, sizes = [tasks, *factors], [int(tasks.max()) + 1, *sizes]
    counts = [np.bincount(codes, minlength=size)[:, None] for codes, size in zip(groups, sizes, strict=True)]
    effects = [np.zeros((size, targets.shape[1])) for size in sizes]
    shrinkages, noise = np.array([1.0] + [10.0] * len(factors)), 0.5
    gram, task_inputs = inputs.T @ inputs, group_sums(tasks, inputs, sizes[0])
    residuals, slopes = targets.copy(), np.zeros((inputs.shape[1], targets.shape[1]))
    for _ in range(_SWEEPS):
        residuals += inputs @ slopes + effects[0][tasks]
        shrunk, effects[0] = task_inputs / (counts[0] + shrinkages[0]), np.zeros_like(effects[0])
        system = gram - shrunk.T @ task_inputs + np.eye(len(gram)) * noise * len(gram) / _SLOPES
        slopes = np.linalg.solve(
            system, inputs.T @ residuals - shrunk.T @ group_sums(tasks, residuals, sizes[0])
        )
        residuals -= inputs @ slopes
        freedoms = np.zeros(len(groups))
        for factor, codes in enumerate(groups):
            previous, pulled = effects[factor], counts[factor] + shrinkages[factor]
            effects[factor] = (
                group_sums(codes, residuals, sizes[factor]) + counts[factor] * previous
            ) / pulled
            residuals -= (effects[factor] - previous)[codes]
            freedoms[factor] = (counts[factor] / pulled).sum()
        noise = (residuals**2).mean(1).sum() / max(len(residuals) - freedoms.sum(), 1) + 1e-9
        variances = np.array([(effect**2).mean(1).sum() for effect in effects]) / freedoms
        shrinkages = (noise / (variances + 1e-12)).clip(1e-3, 1e6)
    return Effects(slopes, effects[1:], float(shrinkages[0]))
