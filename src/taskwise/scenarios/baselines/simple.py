"""The baselines that need no training tasks."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from taskwise.data.pool import Pool
from taskwise.episodes import Episodes
from taskwise.likelihoods.losses import ABSENT, masked
from taskwise.scenarios.baselines import Baseline
from taskwise.solvers.ridge import held_out_residuals, solve_ridge

_NUMBERS_AT_ONCE = 1_000_000


def class_baselines(pool: Pool) -> dict[str, Baseline]:
    """Return guessing, and the nearest class mean in the format's plain features or in the raw inputs."""
    plain = pool.format.plain_features(pool.rows.features, pool.used)
    name, features = plain or ("pixels" if pool.format.spatial else "inputs", flat_inputs(pool, side=12))
    return {"chance": _zeros, f"nearest mean of {name}": _nearest_mean(torch.from_numpy(features))}


def flat_inputs(pool: Pool, side: int | None) -> np.ndarray:
    """Return each used input as one row of numbers. With `side`, images are first averaged to that size."""
    shrink = nn.AdaptiveAvgPool2d(side) if side and pool.format.spatial else nn.Identity()
    batches = torch.from_numpy(pool.used).split(max(1, _NUMBERS_AT_ONCE // math.prod(pool.format.shape)))
    inputs = (pool.load(rows, torch.device("cpu")).float() for rows in batches)
    return torch.cat([shrink(batch).reshape(len(batch), -1) for batch in inputs]).numpy()


def _nearest_mean(inputs: Tensor) -> Baseline:
    def predict(episodes: Episodes) -> Tensor:
        centres = episodes.support.map(lambda rows: inputs[rows]).class_centres()
        distances = torch.cdist(inputs[episodes.query.inputs], centres.nan_to_num())
        return masked(-distances, episodes.query.classes).masked_fill(centres[:, None, :, 0].isnan(), ABSENT)

    return predict


def _zeros(episodes: Episodes) -> Tensor:
    query = episodes.query
    return masked(torch.zeros(*query.mask.shape, query.outputs), query.classes)


def support_mean(episodes: Episodes) -> Tensor:
    """Predict the support's mean target, or its classes' shares with Laplace's smoothing."""
    support = episodes.support
    if support.classes is None:
        return _zeros(episodes) + support.mean(support.targets)[:, None, None]
    counts = (nn.functional.one_hot(support.targets, support.outputs) * support.counts[..., None]).sum(1)
    return _zeros(episodes) + (counts + 1.0).log()[:, None]


def _kernel_ridge(episodes: Episodes) -> Tensor:
    """Ridge on Gaussian bumps, with the width and penalty of each task's lowest leave-one-out error."""
    support, centres = episodes.support, torch.linspace(-6, 6, 25)
    weights, errors, predictions = support.mask.float(), [], []
    for width in (0.5, 1.0, 2.0):
        x, asked = (
            (-(((side.inputs - centres) / width) ** 2) / 2).exp() for side in (support, episodes.query)
        )
        for penalty in torch.tensor([0.01, 0.1, 1.0])[:, None].expand(-1, len(x)):
            residuals = held_out_residuals(x, support.dense_targets(), weights, penalty)
            errors.append(support.mean(residuals[..., 0].square()))
            predictions.append(asked @ solve_ridge(x, support.dense_targets(), weights, penalty))
    return torch.stack(predictions)[torch.stack(errors).argmin(0), torch.arange(len(support))]


CURVE_BASELINES: dict[str, Baseline] = {
    "zero": _zeros,
    "support mean": support_mean,
    "per-task kernel ridge": _kernel_ridge,
}
"""The baselines of a synthetic family, whose episodes hold their inputs themselves."""
