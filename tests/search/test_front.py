"""Fronts, hypervolumes and their expected improvement, against counting on a grid."""

from itertools import product

import numpy as np
import pytest
import torch

from taskwise.search.front import hypervolume, on_front, undominated_boxes
from taskwise.search.improvement import log_hypervolume_improvement
from taskwise.search.surrogates import Mixture


@pytest.mark.parametrize("objectives", [1, 2, 3, 4])
def test_the_hypervolume_counts_the_dominated_cells(objectives):
    points = np.random.default_rng(objectives).integers(0, 7, (12, objectives)) / 6
    cells = np.array(list(product((np.arange(6) + 0.5) / 6, repeat=objectives)))
    assert hypervolume(points) == pytest.approx((cells[:, None] < points).all(2).any(1).mean())
    beaten = [any((other >= point).all() and (other > point).any() for other in points) for point in points]
    assert on_front(points).tolist() == [not each for each in beaten]


def test_the_expected_improvement_is_the_mean_over_draws():
    random, front = np.random.default_rng(0), np.array([[0.2, 0.9], [0.5, 0.6], [0.8, 0.1]])
    weights, means, spreads = np.array([0.3, 0.7]), np.array([[0.4, 0.7], [0.8, 0.5]]), [0.1, 0.2]
    draws = [
        random.normal(random.choice(m, 200_000, p=weights), s) for m, s in zip(means, spreads, strict=True)
    ]
    cells = np.array(list(product((np.arange(400) + 0.5) / 200, repeat=2)))
    cells = cells[~(cells[:, None] < front).all(2).any(1)]
    beyond = [
        1 - np.searchsorted(np.sort(each), axis) / len(each)
        for each, axis in zip(draws, cells.T, strict=True)
    ]
    outcomes = [
        Mixture(torch.tensor(weights).log(), torch.tensor(m)[:, None], torch.full((2, 1), s).double())
        for m, s in zip(means, spreads, strict=True)
    ]
    ours = log_hypervolume_improvement(outcomes, torch.from_numpy(undominated_boxes(front, np.zeros(2))))
    assert float(ours.exp()) == pytest.approx(np.prod(beyond, 0).sum() / 200**2, rel=0.02)
