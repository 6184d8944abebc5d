"""Labels for numbers: the rows that would narrow the predictions for all of the candidates the most."""

from collections.abc import Iterator

import numpy as np
import torch

from taskwise.compute.randomness import generator
from taskwise.models.method import BATCH_NUMBERS
from taskwise.search.population import Population
from taskwise.search.situation import Pick, Situation

_JUDGES = 128  # rows whose variances stand for the population's
_FEWEST_TRIED, _MOST_TRIED = 4, 64  # rows that are compared for one pick, fewer where a fit is large


def variance(situation: Situation, population: Population) -> Iterator[Pick]:
    """Refit as if each of some rows had turned out as predicted, and take the one that helps the most.

    The score is the share by which the population's variances fall, on average.

    Args:
        situation: The task, whose outcomes are all finite.
        population: The candidates.
    """
    random, rows = generator("variance"), situation.candidates[population.positions]
    judges = random.permutation(len(rows))[:_JUDGES]
    weights, left = (
        (population.weights[judges] / population.weights[judges].sum()).double(),
        np.arange(len(rows)),
    )
    while len(left):
        size = situation.method.memory(len(situation.tried) + 1, rows[0].numel())
        options = random.permutation(left)[: np.clip(BATCH_NUMBERS // size, _FEWEST_TRIED, _MOST_TRIED)]
        means, spreads = situation.predict(rows[np.concatenate([options, judges])])
        means, before = means[: len(options), None].float(), spreads[len(options) :]
        inputs = torch.cat(
            [situation.tried.expand(len(options), *situation.tried.shape), rows[options, None]], 1
        )
        targets = torch.cat([situation.outcomes.expand(len(options), -1), means], 1)
        after = situation.spreads(inputs, targets, rows[judges])
        gain, best = ((1 - (after / before).square()) @ weights).max(0)
        row = options[int(best)]
        yield Pick(int(population.positions[row]), "variance", float(gain))
        situation, left = situation.supposing(rows[row, None], means[best]), left[left != row]
