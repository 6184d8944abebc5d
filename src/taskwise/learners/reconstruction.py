"""Feature-map reconstruction (Wertheimer, Tang and Hariharan, 2021), blended with a pooled head."""

from typing import final

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn.functional import normalize

from taskwise.episodes import Examples
from taskwise.errors import TaskwiseError
from taskwise.learners.base import Learner, Predictor, Problem
from taskwise.learners.hyperparameters import EXAMPLE_WEIGHTS, Hyperparameter, Psi, fixed
from taskwise.likelihoods.losses import ABSENT
from taskwise.solvers.ridge import solve_ridge


@final
class Reconstruction(Learner):
    """Scores a class by how well its examples' local descriptors rebuild the query's, wherever they lie.

    The rows of S are the descriptors of a class's n examples, and those of Q are the query's. The ridge fit
    of Q on S is Q̄ = Q Sᵀ (S Sᵀ + λI)⁻¹ S, with λ = n · penalty. The class's logit is

        temperature · (−‖Q − gain · Q̄‖² + pooled · (q − c̄)ᵀ u).

    The second term is not in the paper. q is the query's mean descriptor at length 1, c̄ is the centre of the
    classes' means of those, and u is the direction from there to this class's mean. ‖Q‖² is the same for
    every class, and is left out. Where an encoder gives one vector, this is a subspace classifier.

    Args:
        problem: The width of the features, and how many descriptors they hold.
        penalty: The starting value of λ for each example, which suits features of length 1.
        pooled: The starting weight of the second term. At 0 it stays off, as in the paper.
        temperature: The starting factor on the logits.
    """

    largest_support = 2000

    def __init__(
        self,
        problem: Problem,
        penalty: PositiveFloat = 0.1,
        pooled: NonNegativeFloat = 0.4,
        temperature: PositiveFloat = 10.0,
    ) -> None:
        problem.require_classes("reconstruction")
        if problem.shared_outputs:
            raise TaskwiseError(
                "The reconstruction learner cannot predict a class that a task has no example of, and these "
                "tasks share their classes. Use --learner prototype."
            )
        self._descriptors = problem.descriptors
        self.hyperparameters = {
            "weights": EXAMPLE_WEIGHTS,
            "penalty": Hyperparameter(penalty),
            "gain": Hyperparameter(1.0, reach=0.5),
            "pooled": Hyperparameter(pooled) if pooled else fixed(0.0),
            "temperature": Hyperparameter(temperature),
        }

    def footprint(self, examples: int, width: int) -> int:
        """Each of an example's descriptors may meet every descriptor of the largest support."""
        return examples * (width + self._descriptors**2 * self.largest_support)

    def fit(self, support: Examples, psi: Psi) -> Predictor:
        """Solve each class's ridge problem for every query at once, with the channels as its rows."""
        members = support.dense_targets().mT * support.mask[:, None]
        counts, weights = members.sum(2), members * psi["weights"][:, None]
        descriptors = self._split(support.inputs)
        pools, penalty = _by_class(descriptors, weights), psi["penalty"][:, None] * counts.clamp_min(1)
        flat = pools.flatten(0, 1).mT
        identity = torch.eye(flat.shape[1], dtype=flat.dtype, device=flat.device).expand(len(flat), -1, -1)
        codes = solve_ridge(flat, identity, torch.ones_like(flat[..., 0]), penalty.flatten())

        present = counts[..., None] > 0
        means = weights @ _pooled(descriptors) / weights.sum(2, keepdim=True).where(present, 1)
        centre = means.sum(1, keepdim=True) / present.sum(1, keepdim=True).clamp_min(1)
        temperature, gain = psi["temperature"][:, None], psi["gain"][:, None]
        directions = normalize(means - centre, dim=2) * (temperature * psi["pooled"][:, None])[..., None]
        tensors = {
            "pools": pools * (temperature * gain * (2 - gain))[..., None, None],
            "codes": codes.view(pools.shape),
            "penalties": temperature * gain.square() * penalty,
            "directions": directions,
            "bias": (-(directions * centre).sum(2)).where(present[..., 0], ABSENT),
        }
        return Predictor(self._logits, tensors)

    def _logits(self, tensors: dict[str, Tensor], features: Tensor) -> Tensor:
        """With p = Q Sᵀ and coefficients c = p (S Sᵀ + λI)⁻¹, Q · Q̄ is c · p, and ‖Q̄‖² is c · (p − λc)."""
        descriptors = self._split(features)
        products, coefficients = (
            torch.einsum("bqpc,bkmc->bqkpm", descriptors, tensors[name]) for name in ("pools", "codes")
        )
        rebuilt = coefficients * (products + tensors["penalties"][:, None, :, None, None] * coefficients)
        return (
            rebuilt.sum((3, 4)) + _pooled(descriptors) @ tensors["directions"].mT + tensors["bias"][:, None]
        )

    def _split(self, features: Tensor) -> Tensor:
        """View (B, N, d) features, which are a flattened map, as (B, N, descriptors, channels)."""
        return features.unflatten(2, (-1, self._descriptors)).mT


def _pooled(descriptors: Tensor) -> Tensor:
    return normalize(descriptors.mean(2), dim=2)


def _by_class(descriptors: Tensor, weights: Tensor) -> Tensor:
    """Gather each class's descriptors, times the roots of their (B, K, N) weights, as (B, K, rows, channels).

    A class with fewer examples than the largest is filled up with zeros, which rebuild nothing.
    """
    largest = max(int((weights > 0).sum(2).max()), 1)
    places = (weights <= 0).byte().argsort(dim=2, stable=True)[..., :largest]
    kept = weights.gather(2, places)
    roots = kept.where(kept > 0, 1).sqrt() * (kept > 0)
    tasks = torch.arange(len(places), device=places.device)[:, None, None]
    return (descriptors[tasks, places] * roots[..., None, None]).flatten(2, 3)
