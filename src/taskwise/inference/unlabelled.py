"""Using unlabelled examples to estimate where each class's mean lies, and how common the class is.

The method is soft k-means with a vote among neighbours, as in LaplacianShot, and with an extra cluster for
examples of no class. A first pass counts the classes. A second keeps them near those counts, less their
noise, which stops one class from taking over its neighbour's examples. The constants were tuned on validation
classes and training rows, of images and of text, with 5 to 150 classes, even and uneven, and with examples of
no class.
"""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from taskwise.learners import Predictor

_NEIGHBOURS = 10
_SMOOTHING = 0.2  # the share of the way that an example moves towards its mutual neighbours' two-step mean
_ROUNDS = 4  # of k-means
_SCALINGS = 6  # Sinkhorn steps in each round
_COUNT_NOISE = 0.2  # the variance that wrong assignments add to the logarithm of a class's count
_SHARPNESS = 2.6  # logit = this · (K / 5)^0.4 · cosine to the class mean / mean cosine between neighbours
_VOTE = 6.0  # what a unanimous vote of its neighbours adds to an example's logit
# The next three are weights in a class's mean, where a labelled example weighs 1.
_KMEANS_CAP = 1.5  # the cap on all of the class's unlabelled examples during k-means
_FINAL_WEIGHT, _FINAL_CAP = 0.35, 8.5  # in the final mean: one unlabelled example, and the cap on all of them
_PRIOR_WEIGHT = 0.04  # the share of a head's margin that a class gains by being e times as common
_ROWS_AT_ONCE = 2000


@dataclass(frozen=True)
class Evidence:
    """The corrections that the unlabelled examples make to a fit of the labelled ones.

    Attributes:
        shifts: (K, d) the vector to add to each class's labelled examples.
        log_sizes: (K,) the logarithm of each class's likely size among them, over the mean size.
    """

    shifts: Tensor
    log_sizes: Tensor

    def favouring_common(self, predictor: Predictor, centres: Tensor) -> Predictor:
        """Add a log prior to a linear head that was fitted to classes with these (1, K, d) centres.

        Heads differ in the scale of their logits, so the prior is in units of the head's margin. That is how
        far a centre's own logit lies above the mean of its logits.
        """
        if predictor.head is None:
            return predictor
        logits = predictor(centres)[0]
        prior = _PRIOR_WEIGHT * (logits.diagonal().mean() - logits.mean()) * self.log_sizes.to(logits)
        bias = predictor.tensors.get("bias", 0) + prior[None]
        return replace(predictor, tensors=predictor.tensors | {"bias": bias})


@dataclass(frozen=True)
class Neighbourhood:
    """The nearest-neighbour graph of N labelled examples followed by U unlabelled ones.

    It does not depend on the labels, so all folds of a cross-validation share it.

    Attributes:
        labelled: The (N, d) features.
        unlabelled: The (U, d) features.
        directions: (N + U, d) all features, centred, smoothed over the graph and scaled to length 1.
        neighbours: (U, k) the positions of each unlabelled example's nearest others.
        neighbour_similarity: The mean cosine of neighbours, which sets the scale of all similarities.
    """

    labelled: Tensor
    unlabelled: Tensor
    directions: Tensor
    neighbours: Tensor
    neighbour_similarity: float

    @classmethod
    def of(cls, labelled: Tensor, unlabelled: Tensor) -> Self:
        """Build the graph.

        Features are centred halfway between the mean of all examples and that of the labelled ones, because
        the unlabelled ones may be mostly of one class.
        """
        rows = torch.cat([labelled, unlabelled])
        directions = normalize(rows - (rows.mean(0) + labelled.mean(0)) / 2)
        count = min(_NEIGHBOURS + 1, max(2, len(rows) // 4))  # each example is its own nearest
        nearest = [(block @ directions.T).topk(count) for block in directions.split(_ROWS_AT_ONCE)]
        similarities, neighbours = (torch.cat(parts) for parts in zip(*nearest, strict=True))
        mutual = (neighbours[neighbours] == torch.arange(len(rows))[:, None, None]).any(2).to(rows.dtype)
        links, smooth = mutual / mutual.sum(1, keepdim=True).clamp_min(1), directions
        for _ in range(2):
            smooth = torch.nn.functional.embedding_bag(
                neighbours, smooth, per_sample_weights=links, mode="sum"
            )
        directions = normalize(directions.lerp(normalize(smooth), _SMOOTHING))
        neighbour_similarity = max(float(similarities[:, 1:].mean()), 0.1)
        return cls(labelled, unlabelled, directions, neighbours[len(labelled) :, 1:], neighbour_similarity)

    def evidence(self, members: Tensor) -> Evidence:
        """Return the corrections, given (N, K) one-hot labels. A row of zeros leaves that example out."""
        sizes, pull = _shrunken(self._soft_assignments(members).sum(0) + 1)
        shares, counts = self._soft_assignments(members, sizes, pull), members.sum(0)[:, None]
        weights, sums = _capped(shares * _FINAL_WEIGHT, _FINAL_CAP), members.T @ self.labelled
        before = sums / counts
        after = (sums + weights.T @ self.unlabelled) / (counts + weights.sum(0)[:, None])
        # Soft assignments shrink the means towards each other, and unevenly. So only their new directions
        # are kept, at the mean radius that they had before.
        radius = (before - before.mean(0)).norm(dim=1).mean()
        after = after.mean(0) + radius * normalize(after - after.mean(0))
        return Evidence(after - before, (sizes / sizes.mean()).log())

    def _soft_assignments(self, members: Tensor, sizes: Tensor | float = 1.0, pull: float = 0.0) -> Tensor:
        """Return each unlabelled example's (U, K) class probabilities. The rest of 1 is for "no class".

        With a `pull` of 1, Sinkhorn's scaling brings the classes to these `sizes`. With 0 they are free.
        """
        known, unknown = self.directions[: len(members)], self.directions[len(members) :]
        ways = members.shape[1]
        sharpness = _SHARPNESS * (ways / 5) ** 0.4 / self.neighbour_similarity
        sums, shares = members.T @ known, unknown.new_zeros(len(unknown), ways + 1)
        for _ in range(_ROUNDS):
            means = normalize(sums + _capped(shares[:, :ways], _KMEANS_CAP).T @ unknown)
            voters = torch.cat([pad(members, (0, 1)), shares])
            votes = torch.nn.functional.embedding_bag(self.neighbours, voters, mode="mean")
            shares = (pad(sharpness * unknown @ means.T, (0, 1)) + _VOTE * votes).softmax(1)
            for _ in range(_SCALINGS if pull else 0):
                factors = (sizes / (shares[:, :ways].sum(0) + 1)) ** pull
                shares = normalize(shares * pad(factors, (0, 1), value=1), p=1)
        return shares[:, :ways]


def _shrunken(counts: Tensor) -> tuple[Tensor, float]:
    """Return the classes' likely sizes, and the share by which their counts were shrunk to be equal.

    Wrong assignments alone make the counts uneven. This is the James-Stein estimate on their logarithms, so
    it takes classes for equally common only as far as the counts vary no more than that.
    """
    logs, ways = counts.log(), len(counts)
    share = min(1.0, _COUNT_NOISE * max(ways - 3, 0) / (ways - 1) / max(float(logs.var()), 1e-12))
    return ((1 - share) * logs).softmax(0) * counts.sum(), share


def _capped(weights: Tensor, cap: float) -> Tensor:
    """Scale each class's column so that its sum s becomes s / (1 + s / cap), which stays below `cap`."""
    return weights / (1 + weights.sum(0) / cap)


def new_rows(unlabelled: Tensor, labelled: Tensor) -> Tensor:
    """Return the distinct unlabelled features, without those that (nearly) equal a labelled example's.

    The unlabelled data often includes the labelled examples, and one that cross-validation leaves out must
    not come back that way.
    """
    rows = unlabelled.unique(dim=0)
    nearest = torch.cat([torch.cdist(block, labelled).amin(1) for block in rows.split(_ROWS_AT_ONCE)])
    return rows[nearest > 0.01 * rows.norm(dim=1)]
