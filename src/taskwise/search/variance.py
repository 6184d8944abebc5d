"""Active learning for numbers: label the rows that would most reduce the others' predictive variance."""

from collections.abc import Iterator

import numpy as np
import torch

from taskwise.compute.randomness import generator
from taskwise.models.method import BATCH_NUMBERS
from taskwise.search.population import Population
from taskwise.search.state import Pick, SearchState

_REFERENCE_ROWS = 128  # the variance is measured on a sample of this many members
_FEWEST_COMPARED, _MOST_COMPARED = 4, 64  # members compared for one pick; fewer where a fit needs much memory


def variance(state: SearchState, population: Population) -> Iterator[Pick]:
    """Greedily pick the member whose label would help most, among a random shortlist for each pick.

    The task is refitted once for each shortlisted row, with that row's predicted mean as its label. A pick's
    score is the population's weighted mean of 1 − variance after / variance before.

    Args:
        state: The task, whose outcomes are all finite.
        population: The candidates.
    """
    random, rows = generator("variance"), state.candidates[population.positions]
    reference, unpicked = random.permutation(len(rows))[:_REFERENCE_ROWS], np.arange(len(rows))
    weights = (population.weights[reference] / population.weights[reference].sum()).double()
    while len(unpicked):
        affordable = BATCH_NUMBERS // state.method.memory(len(state.tried) + 1, rows[0].numel())
        shortlist = random.permutation(unpicked)[: np.clip(affordable, _FEWEST_COMPARED, _MOST_COMPARED)]
        means, spreads = state.predict(rows[np.concatenate([shortlist, reference])])
        means, before = means[: len(shortlist), None].float(), spreads[len(shortlist) :]
        inputs = torch.cat([state.tried.expand(len(shortlist), *state.tried.shape), rows[shortlist, None]], 1)
        targets = torch.cat([state.outcomes.expand(len(shortlist), -1), means], 1)
        after = state.spreads(inputs, targets, rows[reference])
        gain, best = ((1 - (after / before).square()) @ weights).max(0)
        row = shortlist[int(best)]
        yield Pick(int(population.positions[row]), "variance", float(gain))
        state, unpicked = state.with_outcomes(rows[row, None], means[best]), unpicked[unpicked != row]
