"""Active learning for classes: label typical examples that are far from every label and still uncertain."""

import heapq
from collections.abc import Iterator

import torch
from torch import Tensor

from taskwise.search.population import Population
from taskwise.search.state import Pick

_LEAST_UNCERTAINTY = 0.25  # not 0, as a model can be sure of an example whose class it has never seen


def coverage(population: Population, labelled: Tensor, probabilities: Tensor | None) -> Iterator[Pick]:
    """Greedily maximise Σᵢ wᵢ uᵢ max over labelled j of similarity(i, j). A pick's score is the rise in it.

    wᵢ is member i's weight. uᵢ is its uncertainty, which falls linearly from 1 to 0.25 as the margin between
    its two likeliest classes grows. With few labels the most uncertain examples are often outliers, so
    uncertainty only weights the rows to be covered, and each pick is still typical of them.

    Args:
        population: The candidates.
        labelled: (N, d) the features of the examples that have labels.
        probabilities: (m, classes) the members' predicted probabilities, or None if there is no model yet.
    """
    weights, similarity = population.weights, population.similarity(population.features)
    if probabilities is not None:
        first, second = probabilities.topk(2).values.float().T
        weights = weights * (_LEAST_UNCERTAINTY + (1 - _LEAST_UNCERTAINTY) * (1 - first + second))
    covered = population.similarity(labelled).amax(0) if len(labelled) else torch.zeros(len(weights))

    # Lazy greedy: gains only shrink, so a recomputed gain that still beats every stale one is the greatest.
    queue = [(-gain, row) for row, gain in enumerate(((similarity - covered).relu_() @ weights).tolist())]
    heapq.heapify(queue)
    while queue:
        _, row = heapq.heappop(queue)
        gain = float((similarity[row] - covered).relu_() @ weights)
        if queue and gain < -queue[0][0]:
            heapq.heappush(queue, (-gain, row))
            continue
        yield Pick(int(population.positions[row]), "coverage", gain)
        covered = torch.maximum(covered, similarity[row])
