"""What unlabelled examples say of the classes: where each one's mean lies, and how common it is.

This is soft k-means with a vote among neighbours, as in LaplacianShot, and with a further cluster for
examples of no class. Nothing asks for even classes. The constants were fitted to episodes of validation
classes and training rows, of images and of text, with uneven shares and with strangers.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

_NEIGHBOURS = 10
_SMOOTHING = 0.4  # how far each example moves to the mean of its mutual neighbours, two steps out
_ROUNDS = 6
_SHARPNESS = 2.6  # the factor on similarities with five classes, in units of that between neighbours
_VOTE = 4.5  # what a unanimous vote of its neighbours adds to an example's logit
_MOST_WHILE_ASSIGNING = 1.5  # how many labelled examples a class's unlabelled ones are worth, at most
_WORTH, _MOST_WORTH = 0.35, 8.5  # the same for the final means: each one, and all of them
_COMMONNESS = 0.056  # the offset for a class that is e times as common, over the squared spread of the means
_ROWS_AT_ONCE = 2000


@dataclass(frozen=True)
class Evidence:
    """What the unlabelled examples change.

    Attributes:
        shifts: (K, d) how far to move each class's examples.
        offsets: (K,) what to take off the squared distance to each class, for being common.
    """

    shifts: Tensor
    offsets: Tensor


@dataclass(frozen=True)
class Neighbourhood:
    """N labelled examples and then U unlabelled ones, with all that does not depend on the labels.

    Attributes:
        labelled: The (N, d) features.
        unlabelled: The (U, d) features.
        directions: (N + U, d) centred, smoothed and of length 1.
        neighbours: (U, k) the positions of each unlabelled example's nearest others.
        nearness: The mean similarity of neighbours, which sets the scale of all similarities.
    """

    labelled: Tensor
    unlabelled: Tensor
    directions: Tensor
    neighbours: Tensor
    nearness: float

    @classmethod
    def of(cls, labelled: Tensor, unlabelled: Tensor) -> Self:
        """Link the examples. Their centre is halfway to the labelled ones', as theirs may be one class's."""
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
        nearness = max(float(similarities[:, 1:].mean()), 0.1)
        return cls(labelled, unlabelled, directions, neighbours[len(labelled) :, 1:], nearness)

    def evidence(self, members: Tensor) -> Evidence:
        """Move the classes, given (N, K) one-hot `members`. A row of zeros is an example that is left out."""
        shares, counts = self._assigned(members), members.sum(0)[:, None]
        weights, sums = _capped(shares * _WORTH, _MOST_WORTH), members.T @ self.labelled
        before = sums / counts
        after = (sums + weights.T @ self.unlabelled) / (counts + weights.sum(0)[:, None])
        # Soft shares draw the means together, and unevenly, so only their new directions are kept.
        radius = (before - before.mean(0)).norm(dim=1).mean()
        after = after.mean(0) + radius * normalize(after - after.mean(0))
        sizes = shares.sum(0) + 1
        return Evidence(after - before, _COMMONNESS * radius**2 * (sizes / sizes.mean()).log())

    def _assigned(self, members: Tensor) -> Tensor:
        """(U, K) each unlabelled example's share in each class. What a row lacks of 1 is in no class."""
        known, unknown = self.directions[: len(members)], self.directions[len(members) :]
        ways = members.shape[1]
        sharpness = _SHARPNESS * (ways / 5) ** -0.6 / self.nearness
        sums, shares = members.T @ known, unknown.new_zeros(len(unknown), ways + 1)
        for _ in range(_ROUNDS):
            means = normalize(sums + _capped(shares[:, :ways], _MOST_WHILE_ASSIGNING).T @ unknown)
            voters = torch.cat([pad(members, (0, 1)), shares])
            votes = torch.nn.functional.embedding_bag(self.neighbours, voters, mode="mean")
            shares = (pad(sharpness * unknown @ means.T, (0, 1)) + _VOTE * votes).softmax(1)
        return shares[:, :ways]


def _capped(weights: Tensor, most: float) -> Tensor:
    """Scale each class's column so that its sum nears `most` and never passes it: the labels keep a say."""
    return weights / (1 + weights.sum(0) / most)


def new_rows(unlabelled: Tensor, labelled: Tensor) -> Tensor:
    """The distinct unlabelled features that are not a labelled example's.

    A pile often holds the labelled examples too, and one that is left out must not come back that way.
    """
    rows = unlabelled.unique(dim=0)
    nearest = torch.cat([torch.cdist(block, labelled).amin(1) for block in rows.split(_ROWS_AT_ONCE)])
    return rows[nearest > 0.01 * rows.norm(dim=1)]
