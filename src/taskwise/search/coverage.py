"""Labels for classes: typical examples of the regions that no label is near, where the model is unsure."""

import heapq
from collections.abc import Iterator

import torch
from torch import Tensor

from taskwise.search.population import Population
from taskwise.search.situation import Pick

_LEAST_DOUBT = 0.25  # a model can be sure of an example whose class it has never seen


def coverage(population: Population, labelled: Tensor, probabilities: Tensor | None) -> Iterator[Pick]:
    """Greedily raise the population's mean similarity to its nearest label. The score is that rise.

    With few labels, the most doubtful examples are often outliers. So doubt only weights the rows to be
    covered, and each pick is still typical of them.

    Args:
        population: The candidates.
        labelled: (N, d) the features of the examples that have labels.
        probabilities: (m, classes) what the model says of the population, or None if there is no model yet.
    """
    weights, similarity = population.weights, population.similarity(population.features)
    if probabilities is not None:
        first, second = probabilities.topk(2).values.float().T
        weights = weights * (_LEAST_DOUBT + (1 - _LEAST_DOUBT) * (1 - first + second))
    covered = population.similarity(labelled).amax(0) if len(labelled) else torch.zeros(len(weights))

    # Gains only shrink, so one that is fresh and still leads the stale ones is the greatest.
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
