"""A Student-t process for each task, whose mean, kernel and noise are meta-learned."""

from dataclasses import dataclass
from typing import final

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor

from taskwise.compute.devices import precise
from taskwise.episodes import Examples
from taskwise.errors import TaskwiseError
from taskwise.learners.base import Predictor, Problem
from taskwise.learners.gp_prior import Points, prior_hyperparameters, shared_mean
from taskwise.learners.hyperparameters import EXAMPLE_WEIGHTS, Hyperparameter, Psi, fixed
from taskwise.learners.nested import NestedLearner
from taskwise.likelihoods.prediction import Prediction
from taskwise.likelihoods.root_scale import from_root_scale, to_root_scale
from taskwise.solvers.conditioning import (
    Exact,
    Posterior,
    condition_in_turn,
    condition_through_anchors,
    leading_directions,
)

_ROOT_SCALE = {"bend": Hyperparameter(1.0, reach=0.0), "ceiling": Hyperparameter(0.05, reach=0.0)}


@final
class Process(NestedLearner):
    """Conditions the prior of `Points` on a task's support, and predicts a mean and a spread.

    It is a Gaussian process whose overall variance is unknown too (Shah, Wilson and Ghahramani, 2014). The
    mean is the Gaussian one, the tails are heavy, and a support that surprised the prior widens all of its
    task's spreads. `firmness` is the degrees of freedom ν: with residuals r and their covariance K, the
    variances of a task of n examples are scaled by (ν + rᵀK⁻¹r) / (ν + n).

    >>> from taskwise.policies import Constant
    >>> problem = Problem(features=1, outputs=1)
    >>> learner, support = Process(problem), Examples.of(torch.zeros(1, 3, 1), torch.ones(1, 3))
    >>> predictor = learner.fit(support, Constant(learner.hyperparameters, problem)(support))
    >>> near, far = predictor.distribution(torch.tensor([[[0.0], [5.0]]])).spread[0]
    >>> bool(near < far)
    True

    Args:
        problem: The width of the features. The target must be a number.
        factors: How many learned combinations of the features have a random slope.
        skewed: The targets are at least 0, and are modelled on a learned scale between their own and their
            square root's. Means and spreads are still those of the targets.
        local: So many of the first features only say which rows are near, and no trend follows them.
        anchors: A task with more examples than this is approximated through so many evenly spaced ones.
            The cost of a fit then grows only in proportion to the examples.
        rank: With more examples than this, spreads are approximated from above, to keep the predictor
            small. Means are not affected.
        baseline: The shared mean is learned as a departure from fixed slopes, which training takes from
            `baseline_on`. Weight decay then pulls it towards those, and not towards a constant.
    """

    has_spread = True

    def __init__(
        self,
        problem: Problem,
        factors: PositiveInt = 3,
        skewed: bool = False,
        local: NonNegativeInt = 0,
        anchors: PositiveInt = 256,
        rank: PositiveInt = 128,
        baseline: bool = False,
    ) -> None:
        if problem.classification:
            raise TaskwiseError(
                "The gp learner predicts numbers, and this target holds classes. Use --learner logistic, "
                "or --problem regression if the labels are amounts."
            )
        self._anchors, self._rank = anchors, rank
        self.hyperparameters = prior_hyperparameters(
            problem.features, factors, min(local, problem.features)
        ) | (_ROOT_SCALE if skewed else {})
        self.hyperparameters |= {"firmness": Hyperparameter(6.0), "weights": EXAMPLE_WEIGHTS}
        if baseline:
            self.hyperparameters["baseline"] = fixed(torch.zeros_like(self.hyperparameters["mean"].initial()))

    def baseline_on(self, feature: int, features: int, targets: Tensor) -> Tensor:
        """Return the baseline under which one of so many features predicts the standardised (n,) targets."""
        if "bend" in self.hyperparameters:
            targets = to_root_scale(targets[None], self.hyperparameters["bend"].initial()[None])
        slopes = self.hyperparameters["baseline"].initial()
        slopes[feature - features - 1], slopes[-1] = targets.std(correction=0), targets.mean()
        return slopes

    def footprint(self, examples: int, width: int) -> int:
        """A query is compared with every anchor, and a fit holds several kernels in double precision."""
        return examples * (width + max(2 * self._anchors, 6 * min(examples, self._anchors)))

    def fit(self, support: Examples, psi: Psi) -> Predictor:
        """Condition each task's process on its support."""
        task = self._conditioned(support, psi)
        if task.present.shape[1] > self._rank:
            reduction = task.posterior.narrowed(leading_directions(task.covariance, task.present, self._rank))
        else:
            reduction = task.posterior.reduction
        fitted = {
            "anchors": task.anchors,
            "coefficients": task.posterior.coefficients,
            "reduction": reduction,
            "inflation": (psi["firmness"] + task.surprise) / (psi["firmness"] + support.mask.sum(1)),
        }
        prior = {name: value for name, value in psi.items() if name not in ("weights", "firmness")}
        return Predictor.of(
            _predict, prior | {name: t.to(support.inputs.dtype) for name, t in fitted.items()}
        )

    def prior(self, empty: Examples, psi: Psi, features: Tensor) -> Tensor:
        """Only on the root scale does the mean depend on the kernel."""
        if "bend" in psi:
            return super().prior(empty, psi, features)
        return shared_mean(features, psi).to(features.dtype)

    def leave_one_out(self, support: Examples, psi: Psi) -> Tensor:
        return self.left_out(support, psi).mean

    def left_out(self, support: Examples, psi: Psi) -> Prediction:
        """Predict each example's mean and spread from the others (Rasmussen and Williams, equation 5.12)."""
        task = self._conditioned(support, psi)
        solved, precisions = task.posterior.solved, task.posterior.precisions
        firmness, others = psi["firmness"][:, None], (support.mask.sum(1, keepdim=True) - 1).clamp_min(0)
        inflation = (firmness + task.surprise[:, None] - solved.square() / precisions) / (firmness + others)
        variance = 1 / precisions + task.points.noise * (1 - 1 / psi["weights"])  # a query has weight 1
        variance = (inflation * variance).where(support.mask, 1)
        return _prediction(task.targets - solved / precisions, variance, psi, support.inputs.dtype)

    def nested(self, examples: Examples, psi: Psi, given: Tensor) -> Prediction:
        """Predict every example from each of the nested supports that `given` marks, in one factorisation."""
        points, targets = Points.of(examples.inputs, psi), _modelled(examples, psi)
        given, firmness = given.to(targets.dtype), psi["firmness"][:, None, None]
        moved, variance, surprise = condition_in_turn(
            points.covariance(points),
            points.noise / psi["weights"],
            targets - points.mean,
            examples.mask,
            given,
        )
        inflation = (firmness + surprise) / (firmness + examples.mask[:, None].to(given.dtype) @ given)
        mean = points.mean[..., None] + moved
        variance = inflation * variance + given  # a given example's would be 0
        flat = _prediction(mean.flatten(1), variance.flatten(1), psi, examples.inputs.dtype)
        assert flat.spread is not None
        return Prediction(flat.mean.view(*mean.shape, 1), flat.spread.view(mean.shape))

    def _conditioned(self, support: Examples, psi: Psi) -> "_Conditioned":
        mask, targets = support.mask, _modelled(support, psi)
        anchors, present = support.inputs * mask[..., None], mask
        points = Points.of(anchors, psi)
        residuals, noise = targets - points.mean, points.noise / psi["weights"]
        if mask.shape[1] <= self._anchors:
            covariance = points.covariance(points)
            posterior: Posterior = Exact(covariance, noise, residuals, mask)
        else:
            rows = _evenly_spaced(mask, self._anchors)
            blocks = anchors.split(4096, 1)  # the kernel holds ten times its result on the way
            anchors, present = anchors.take_along_dim(rows[..., None], 1), mask.gather(1, rows)
            at_anchors = Points.of(anchors, psi)
            cross = torch.cat([Points.of(block, psi).covariance(at_anchors) for block in blocks], 1)
            covariance = cross.take_along_dim(rows[..., None], 1)
            posterior = condition_through_anchors(cross, rows, points.variance, noise, residuals, mask)
        surprise = (posterior.solved * residuals).sum(1)
        return _Conditioned(points, targets, anchors, present, covariance, posterior, surprise)


@dataclass(frozen=True)
class _Conditioned:
    """What a fit and leave-one-out both start from.

    Attributes:
        points: The prior at the support, whose `targets` are on the process's own scale.
        anchors: The anchors' features. `present` masks them, and `covariance` is the kernel among them.
        surprise: (B,) the support's squared Mahalanobis distance. The prior expects one for each example.
    """

    points: Points
    targets: Tensor
    anchors: Tensor
    present: Tensor
    covariance: Tensor
    posterior: Posterior
    surprise: Tensor


def _evenly_spaced(mask: Tensor, count: int) -> Tensor:
    """Return (B, count) evenly spaced positions of examples. A task with fewer is filled up with padding."""
    examples_first = (~mask).byte().argsort(dim=1, stable=True)
    last = mask.sum(1, keepdim=True).clamp_min(count) - 1
    return examples_first.gather(1, torch.arange(count, device=mask.device) * last // max(count - 1, 1))


def _predict(tensors: dict[str, Tensor], features: Tensor) -> Prediction:
    points = Points.of(features, tensors)
    cross = points.covariance(Points.of(tensors["anchors"], tensors))
    mean = points.mean + (cross @ precise(tensors["coefficients"])[..., None])[..., 0]
    unexplained = points.variance - (cross @ precise(tensors["reduction"])).square().sum(2)
    variance = tensors["inflation"][:, None] * (unexplained.clamp_min(0) + points.noise)
    return _prediction(mean, variance, tensors, features.dtype)


def _modelled(examples: Examples, psi: Psi) -> Tensor:
    """Return the targets on the scale that the process models."""
    targets = precise(examples.targets)
    return to_root_scale(targets, psi["bend"]) if "bend" in psi else targets


def _prediction(mean: Tensor, variance: Tensor, psi: Psi, dtype: torch.dtype) -> Prediction:
    """Convert a mean and a variance on the modelled scale to a prediction of the targets."""
    mean, variance = mean.to(dtype), variance.to(dtype)
    if "bend" in psi:
        mean, variance = from_root_scale(mean, variance, psi["bend"], psi["ceiling"])
    return Prediction(mean[..., None], variance.sqrt())
