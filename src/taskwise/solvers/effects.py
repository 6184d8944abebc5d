"""A linear model with crossed random intercepts, whose variances are estimated as it is fitted."""

from dataclasses import dataclass

import numpy as np

_SWEEPS = 8
_SLOPES_VARIANCE = 0.5  # the prior variance of a standardised target that all the slopes explain together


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


def less_task_means(
    values: np.ndarray, tasks: np.ndarray, shrinkage: float, weights: np.ndarray | None = None
) -> np.ndarray:
    """Subtract from (n, k) values their task's shrunken mean, which is sum / (count + shrinkage).

    For residuals, this is the gradient of the log-likelihood when each task has a random intercept.
    With (n,) `weights`, sums and counts are weighted.
    """
    counts, weighted = np.bincount(tasks, weights), values if weights is None else values * weights[:, None]
    return values - (group_sums(tasks, weighted, len(counts)) / (counts[:, None] + shrinkage))[tasks]


def fit_effects(
    inputs: np.ndarray,
    targets: np.ndarray,
    tasks: np.ndarray,
    factors: list[np.ndarray],
    sizes: list[int],
    weights: np.ndarray | None = None,
) -> Effects:
    """Backfit the slopes and each factor's effects in turn, with MacKay's update of the variances.

    The tasks' intercepts are integrated out of every step. If they were backfitted too, convergence would be
    slow for a column or a factor that is constant within each task, as a class's school is.

    Args:
        inputs: (n, d) standardised columns.
        targets: (n, outputs) centred targets, with a variance of about 1. Outputs share their variances.
        tasks: (n,) each row's task, as a number from 0.
        factors: For each further factor, (n,) each row's level.
        sizes: How many levels each of those factors has.
        weights: (n,) each row's precision, with a mean of about 1.
    """
    rows, weight = np.bincount(tasks, weights), 1.0 if weights is None else weights[:, None]
    crossed = (np.unique_inverse(tasks * size + codes) for codes, size in zip(factors, sizes, strict=True))
    crossings = [(pairs, np.bincount(which, weights)) for pairs, which in crossed]
    gram, task_inputs = inputs.T @ (weight * inputs), group_sums(tasks, weight * inputs, len(rows))
    slopes = np.zeros((len(gram), targets.shape[1]))
    effects = [np.zeros((n, targets.shape[1])) for n in sizes]
    residuals, noise, task_shrinkage, shrinkages = targets.copy(), 0.5, 1.0, [10.0] * len(factors)
    for _ in range(_SWEEPS):
        shrunk_rows, penalty = rows + task_shrinkage, noise * len(gram) / _SLOPES_VARIANCE
        system = gram - (task_inputs.T / shrunk_rows) @ task_inputs + penalty * np.eye(len(gram))
        gradient = (
            inputs.T @ (weight * less_task_means(residuals, tasks, task_shrinkage, weights))
            - penalty * slopes
        )
        step = np.linalg.solve(system, gradient)
        slopes, residuals = slopes + step, residuals - inputs @ step
        freedoms = []
        for codes, effect, (pairs, counts), shrinkage in zip(
            factors, effects, crossings, shrinkages, strict=True
        ):
            task, level = np.divmod(pairs, len(effect))
            evidence = np.bincount(level, counts - counts**2 / shrunk_rows[task], len(effect))[:, None]
            gradient = group_sums(
                codes, weight * less_task_means(residuals, tasks, task_shrinkage, weights), len(effect)
            )
            step = (gradient - shrinkage * effect) / (evidence + shrinkage)
            effect += step
            residuals -= step[codes]
            freedoms.append((evidence / (evidence + shrinkage)).sum())
        intercepts = group_sums(tasks, weight * residuals, len(rows)) / shrunk_rows[:, None]
        task_freedom = (rows / shrunk_rows).sum()
        unexplained = (weight * (residuals - intercepts[tasks]) ** 2).mean(1).sum()
        noise = unexplained / max(len(residuals) - task_freedom - sum(freedoms), 1) + 1e-9
        task_shrinkage = _shrinkage(noise, intercepts, task_freedom)
        shrinkages = [_shrinkage(noise, *pair) for pair in zip(effects, freedoms, strict=True)]
    return Effects(slopes, effects, task_shrinkage)


def _shrinkage(noise: float, effects: np.ndarray, freedom: float) -> float:
    """The ratio of the noise's variance to the effects', given their effective degrees of freedom."""
    return float(np.clip(noise * freedom / ((effects**2).mean(1).sum() + 1e-12), 1e-3, 1e6))
