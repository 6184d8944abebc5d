"""The unlabelled rows that active learning should predict well. Copies count once, and outliers never."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from taskwise.compute.randomness import generator
from taskwise.search.state import SearchState

_MOST_MEMBERS = 4000  # all pairs are compared, so more candidates than this are sampled
_COPY_RADIUS = 0.03  # rows are near copies within this share of the upper quartile of all distances
_NEIGHBOUR_RADIUS = 1.5  # rows are neighbours within this many median distances
_FEWEST_NEIGHBOURS = 0.03  # a row is an outlier if no more than this share of the rows are its neighbours


@dataclass(frozen=True)
class Population:
    """The distinct, unlabelled candidates that are not outliers, or a sample of them if there are very many.

    Attributes:
        positions: (m,) the members' positions among the candidates.
        features: (m, d) their flattened features.
        weights: (m,) inversely proportional to each member's number of near copies. They add up to 1.
        distance: The median distance between two rows that are not near copies.
    """

    positions: Tensor
    features: Tensor
    weights: Tensor
    distance: float

    @classmethod
    def of(cls, state: SearchState, count: int) -> Self:
        """Build the population from which `count` rows will be chosen for labelling."""
        rows = np.ascontiguousarray(state.candidates.flatten(1).numpy())
        distinct = np.unique(rows.view(f"V{rows.shape[1] * rows.itemsize}"), return_index=True)[1]
        unlabelled = np.sort(distinct[~state.copies_of(state.tried).numpy()[distinct]])
        positions = np.sort(generator("crowd").permutation(unlabelled)[: max(_MOST_MEMBERS, 2 * count)])
        features = torch.from_numpy(rows[positions])
        if len(features) < 2:
            return cls(torch.from_numpy(positions), features, torch.ones(len(features)), 1.0)
        centred = features - features.median(0).values  # cdist loses precision far from the origin
        distances = torch.cdist(centred, centred).fill_diagonal_(0)
        sample = distances[:: len(distances) // 200 + 1].flatten()
        copy_radius = _COPY_RADIUS * float(sample.quantile(0.75))
        median = float(sample[sample > copy_radius].median().nan_to_num(1.0))
        kept = (distances <= _NEIGHBOUR_RADIUS * median).sum(1) > _FEWEST_NEIGHBOURS * len(features)
        weights = 1 / (distances <= copy_radius).sum(1)[kept]
        return cls(torch.from_numpy(positions)[kept], features[kept], weights / weights.sum(), median)

    def similarity(self, rows: Tensor) -> Tensor:
        """Return exp(−‖row − member‖² / distance²) for each of these (k, d) rows and each member."""
        centre = self.features.mean(0)
        return torch.cdist(rows - centre, self.features - centre).div_(self.distance).square_().neg_().exp_()
