"""The candidates as a population to learn about, in which copies count once and outliers not at all."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from taskwise.compute.randomness import generator
from taskwise.search.situation import Situation

_MOST = 4000  # candidates that are compared in pairs
_NEAR = 0.03  # rows are copies within this share of the upper quartile of all distances
_FAR, _FEW = 1.5, 0.03  # an outlier has less than this share of the rows within so many typical distances


@dataclass(frozen=True)
class Population:
    """The candidates that are worth a label, or a sample of them where there are very many.

    Attributes:
        positions: (m,) their places among the candidates.
        features: (m, d) their flattened features.
        weights: (m,) one over the number of rows that are nearly the same. They add up to 1.
        distance: The median distance between two rows that are not copies.
    """

    positions: Tensor
    features: Tensor
    weights: Tensor
    distance: float

    @classmethod
    def of(cls, situation: Situation, count: int) -> Self:
        """The population from which `count` labels will be chosen. Rows that have a label are not in it."""
        rows = np.ascontiguousarray(situation.candidates.flatten(1).numpy())
        firsts = np.unique(rows.view(f"V{rows.shape[1] * rows.itemsize}"), return_index=True)[1]
        firsts = np.sort(firsts[~situation.copies_of(situation.tried).numpy()[firsts]])
        positions = np.sort(generator("crowd").permutation(firsts)[: max(_MOST, 2 * count)])
        features = torch.from_numpy(rows[positions])
        if len(features) < 2:
            return cls(torch.from_numpy(positions), features, torch.ones(len(features)), 1.0)
        centred = features - features.median(0).values
        distances = torch.cdist(centred, centred).fill_diagonal_(0)
        sample = distances[:: len(distances) // 200 + 1].flatten()
        near = _NEAR * float(sample.quantile(0.75))
        weights = 1 / (distances <= near).sum(1)
        distance = float(sample[sample > near].median().nan_to_num(1.0))
        company = (distances <= _FAR * distance).sum(1)
        kept = company > _FEW * len(features)
        weights = weights[kept] / weights[kept].sum()
        return cls(torch.from_numpy(positions)[kept], features[kept], weights, distance)

    def similarity(self, rows: Tensor) -> Tensor:
        """(k, m): the similarity of these (k, d) rows to each member, from 1 for a copy down to 0."""
        centre = self.features.mean(0)
        return torch.cdist(rows - centre, self.features - centre).div_(self.distance).square_().neg_().exp_()
