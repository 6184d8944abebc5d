"""A Gaussian process on the ranks of a task's scores, whose prior is how past tasks ranked the same rows."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import final

import torch
from torch import Tensor, nn

from taskwise.compute.devices import precise
from taskwise.episodes import Examples
from taskwise.errors import TaskwiseError
from taskwise.learners.base import Learner, Predictor, Problem
from taskwise.learners.hyperparameters import Hyperparameter, Psi
from taskwise.learners.score_curve import along_profile, along_straight_tails, profile_tails, score_curve
from taskwise.likelihoods.prediction import Prediction
from taskwise.likelihoods.ranks import normal_ranks
from taskwise.solvers.conditioning import Exact
from taskwise.solvers.kernels import matern

PAST_TASKS = 64
"""A row's features are its settings, its mean rank in past tasks, and this many tasks' deviations from it."""

OFFSET = 10.0  # the intercept's variance, large as the trials so far may be all good or all bad ones
_DOUBT = 0.3  # the standard deviation of a task's own slope on the past tasks' mean rank
TRUSTS = {1.0: 0.0, 0.5: -1.5, 0.0: -3.0}  # each degree of following the past, with its prior log-odds


@final
class Copula(Learner, nn.Module):
    """Predicts scores from the support's ranks, so no increasing transformation of the scores misleads it.

    It is a Gaussian process on normal ranks, which are ranks mapped to standard normal quantiles (Salinas,
    Shen and Perrone, 2020). With m(x) the past tasks' mean rank at x, and C their covariance, the prior is

        mean(x) = gain · m(x),
        k(x, y) = offset + doubt² m(x) m(y) + kinship² C(x, y) + (novelty² + noise² / 2) Matérn(x, y).

    The Matérn term, with one of `lengths` for each setting, is what is new in this task. *Trust* is a factor
    of 1, 0.5 or 0 on `gain`, `doubt` and `kinship`. Each task gets the one that its support makes likeliest,
    so a support that contradicts the past ignores it. A search tries mostly good rows, so the support's ranks
    are also shifted and stretched to fit the prior. A predicted rank becomes a score again by interpolating
    between the support's scores. Beyond those it follows the `profile`, with a spread that grows fast.

    Args:
        problem: The width of the `history` encoder's features. The target must be a number.
        level: The score to predict around while a task has no support.
        profile: A typical past task's scores at the normal ranks `score_curve.KNOTS`, less its median.
            Without it the tails are straight, as they are in training, whose targets are normal ranks.
        variety: The standard deviation of the logarithms of the past tasks' scales.
    """

    has_spread = True
    largest_support = 2000

    def __init__(
        self, problem: Problem, level: float = 0.0, profile: Sequence[float] = (), variety: float = 1.0
    ) -> None:
        super().__init__()
        settings = problem.features - 1 - PAST_TASKS
        if problem.classification or settings < 1:
            raise TaskwiseError(
                "The copula learner predicts the scores of trials from the history encoder. "
                "Use --goal, which chooses both, or use --learner gp."
            )
        self._level, self.profile, self._variety = level, profile, variety
        self.hyperparameters = {
            "gain": Hyperparameter(0.9),
            "kinship": Hyperparameter(0.8),
            "novelty": Hyperparameter(0.3),
            "lengths": Hyperparameter(torch.full((settings,), 0.6 * math.sqrt(settings))),
            "noise": Hyperparameter(0.35),
        }

    def footprint(self, examples: int, width: int) -> int:
        """A fit holds a kernel between all of the examples."""
        return examples * (width + examples)

    def fit(self, support: Examples, psi: Psi) -> Predictor:
        """Condition each task's process on the ranks of its support."""
        scores, mask = precise(support.targets), support.mask
        anchors, ranks = support.inputs * mask[..., None], normal_ranks(scores, mask)
        psi = {name: precise(value) for name, value in psi.items()}
        offset = {"offset": OFFSET * mask.any(1).to(scores.dtype)}
        prior = prior_at(psi, _likeliest_trust(anchors, ranks, mask, psi, offset)) | offset
        fitted, _ = conditioned(anchors, ranks, mask, prior)
        tensors = prior | fitted | score_curve(scores, ranks, mask, self._level)
        if self.training or not self.profile:
            return Predictor.of(partial(_predict, along_straight_tails), tensors)
        tensors["shift"] = (prior["offset"] * fitted["coefficients"].sum(1))[:, None]
        tensors |= profile_tails(tensors, scores.new_tensor(self.profile), self._variety)
        return Predictor.of(partial(_predict, along_profile), tensors)


def prior_at(psi: Psi, trust: Tensor) -> Psi:
    """The prior's parameters at a (B,) trust. As trust falls, the Matérn term's variance rises to 1.

    That variance includes half the noise's, so that a useless history cannot teach that all is noise.
    """
    usual = psi["novelty"].square() + psi["noise"].square() / 2
    return {
        "gain": trust * psi["gain"],
        "doubt": trust * _DOUBT,
        "kinship": trust * psi["kinship"],
        "new_variance": torch.lerp(usual.clamp_min(1), usual, trust.square()),
        "lengths": psi["lengths"],
        "noise": psi["noise"],
    }


@torch.no_grad()
def _likeliest_trust(anchors: Tensor, ranks: Tensor, mask: Tensor, psi: Psi, offset: Psi) -> Tensor:
    """(B,): which of `TRUSTS` explains each support best. Three or more scores, all equal, give trust 0."""
    trusts = ranks.new_tensor(list(TRUSTS))
    evidence = [
        log_odds + conditioned(anchors, ranks, mask, prior_at(psi, trust.expand(len(mask))) | offset)[1]
        for trust, log_odds in zip(trusts, TRUSTS.values(), strict=True)
    ]
    is_flat = (ranks == 0).all(1)
    return trusts[torch.stack(evidence).argmax(0).where(~is_flat, -1 * (mask.sum(1) >= 3))]


def conditioned(anchors: Tensor, ranks: Tensor, mask: Tensor, prior: Psi) -> tuple[dict[str, Tensor], Tensor]:
    """The posterior's tensors, and the (B,) log-likelihood of the ranks up to a constant."""
    rows, count = precise(anchors), mask.sum(1)
    noise = prior["noise"][:, None].square().expand_as(ranks)
    whitening = Exact(_covariance(rows, rows, prior), noise, ranks, mask).reduction
    white_ranks, white_mean = (whitening.mT @ torch.stack([ranks, _mean(rows, prior)], 2)).unbind(2)
    stretch = _likeliest_stretch(white_ranks, white_mean, count)
    residuals = stretch[:, None] * white_ranks - white_mean
    log_volume = (count - 1) * stretch.log() + whitening.diagonal(dim1=1, dim2=2).where(mask, 1).log().sum(1)
    fitted = {
        "anchors": anchors,
        "coefficients": (whitening @ residuals[..., None])[..., 0],
        "reduction": whitening,
        "stretch": stretch,
    }
    return fitted, log_volume - residuals.square().sum(1) / 2


def _mean(rows: Tensor, prior: Psi) -> Tensor:
    return prior["gain"][:, None] * rows[..., -PAST_TASKS - 1]


def _basis(rows: Tensor, prior: Psi) -> Tensor:
    """The features of the kernel's linear part."""
    mean, deviations = rows[..., -PAST_TASKS - 1, None], rows[..., -PAST_TASKS:]
    return torch.cat([prior["doubt"][:, None, None] * mean, prior["kinship"][:, None, None] * deviations], 2)


def _covariance(rows: Tensor, others: Tensor, prior: Psi) -> Tensor:
    here, there = (each[..., : -PAST_TASKS - 1] / prior["lengths"][:, None] for each in (rows, others))
    shared = _basis(rows, prior) @ _basis(others, prior).mT + prior["offset"][:, None, None]
    return shared + prior["new_variance"][:, None, None] * matern(here, there)


def _likeliest_stretch(ranks: Tensor, mean: Tensor, count: Tensor) -> Tensor:
    """(B,): the s that maximises (count − 1) log s − ‖s ranks − mean‖² / 2, both being whitened."""
    square, product = ranks.square().sum(1), (ranks * mean).sum(1)
    varies = square > 0
    square = square.where(varies, 1)
    root = (product.square() + 4 * square * (count - 1).clamp_min(1)).sqrt()
    return ((product + root) / (2 * square)).where(varies, 1)


def moments(tensors: Psi, rows: Tensor) -> tuple[Tensor, Tensor]:
    """The (B, Q) means and variances of the rows' stretched ranks, from the prior and the posterior."""
    cross = _covariance(rows, tensors["anchors"], tensors)
    mean = _mean(rows, tensors) + (cross @ tensors["coefficients"][..., None])[..., 0]
    constant = tensors["offset"] + tensors["new_variance"] + tensors["noise"].square()
    variance = _basis(rows, tensors).square().sum(2) + constant[:, None]
    return mean, (variance - (cross @ tensors["reduction"]).square().sum(2)).clamp_min(1e-12)


def _predict(
    as_scores: Callable[[Tensor, Tensor, Psi], tuple[Tensor, Tensor]], tensors: Psi, features: Tensor
) -> Prediction:
    tensors = {name: precise(tensor) for name, tensor in tensors.items()}
    (mean, variance), stretch = moments(tensors, precise(features)), tensors["stretch"][:, None]
    median, spread = as_scores(mean / stretch, variance.sqrt() / stretch, tensors)
    spread = spread.to(features.dtype).clamp_min(torch.finfo(features.dtype).tiny)
    return Prediction(median[..., None].to(features.dtype), spread)
