"""What one would do without meta-learning, for new classes and for the synthetic families."""

import torch
from torch import Tensor, nn

from taskwise.data.pool import AnyPool, Pool
from taskwise.episodes import Episodes
from taskwise.evaluation.features import encode_rows
from taskwise.evaluation.tally import Baseline
from taskwise.learners import Gaussian, Problem
from taskwise.learners.base import ABSENT, masked
from taskwise.models.metalearner import MetaLearner
from taskwise.solvers.ridge import held_out_residuals, solve_ridge
from taskwise.uncertainty.novelty import class_centres


def simple_baselines(pool: AnyPool) -> dict[str, Baseline]:
    """The baselines that need no training tasks, by name."""
    if not isinstance(pool, Pool):
        return {"zero": _zeros, "support mean": support_mean, "per-task kernel ridge": _kernel_ridge}
    if (plain := pool.format.plain_features(pool.rows, pool.used)) is not None:
        return {"chance": _zeros, f"nearest mean of {plain[0]}": nearest_mean(torch.from_numpy(plain[1]))}
    images = pool.format.spatial
    shrink = nn.Sequential(nn.AdaptiveAvgPool2d(12) if images else nn.Identity(), nn.Flatten())
    inputs = torch.from_numpy(encode_rows(pool, shrink, torch.device("cpu")))
    return {"chance": _zeros, f"nearest mean of {'pixels' if images else 'inputs'}": nearest_mean(inputs)}


def flat(pool: Pool) -> Pool:
    """The pool with each input as one row of numbers, for the pooled baselines. Images shrink to 8 x 8."""
    if len(pool.format.shape) == 1:
        return pool
    is_large = pool.format.spatial and min(pool.format.shape[1:]) > 8
    shrink = nn.Sequential(nn.AdaptiveAvgPool2d(8) if is_large else nn.Identity(), nn.Flatten())
    return pool.with_rows(encode_rows(pool, shrink, torch.device("cpu")))


def nearest_mean(inputs: Tensor) -> Baseline:
    """The class whose mean is nearest, given a row of `inputs` for each used row of the pool."""

    def predict(episodes: Episodes) -> Tensor:
        centres = class_centres(episodes.support.map(lambda rows: inputs[rows]))
        distances = torch.cdist(inputs[episodes.query.inputs], centres.nan_to_num())
        return masked(-distances, episodes.query.classes).masked_fill(centres[:, None, :, 0].isnan(), ABSENT)

    return predict


def gaussian_head(features: Tensor) -> Baseline:
    """The usual head of a bare encoder, given a row of unit-length `features` for each used row."""
    problem = Problem(features.shape[1], None)
    meta = MetaLearner(nn.Identity(), Gaussian(problem, temperature=10.0, cosine=True), problem)
    return lambda episodes: meta.requires_grad_(False)(episodes.map(lambda rows: features[rows]))


def _zeros(episodes: Episodes) -> Tensor:
    query = episodes.query
    return masked(torch.zeros(*query.mask.shape, query.outputs), query.classes)


def support_mean(episodes: Episodes) -> Tensor:
    """The mean target, or the classes' shares with Laplace's smoothing."""
    support = episodes.support
    if support.classes is None:
        return _zeros(episodes) + support.mean(support.targets)[:, None, None]
    counts = (nn.functional.one_hot(support.targets, support.outputs) * support.mask[..., None]).sum(1)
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
