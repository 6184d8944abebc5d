"""The support examples that look wrong, because the rest of their task says something else."""

import numpy as np
import pandas as pd

from taskwise.inference.explaining.what_if import WhatIfModel
from taskwise.likelihoods.distribution import NumberDistribution

_MOST = 20
_SURPRISING = 2.5  # half-widths of the 90% interval, which for normal errors is four deviations
_UNLIKELY = 0.1  # the chance of the given label, as a share of what guessing would give it


def wrong_numbers(probe: WhatIfModel, rows: np.ndarray, misses: np.ndarray) -> pd.DataFrame:
    """Refit each task without its worst row, and keep those that then lie far outside their interval.

    A wrong row widens its own task's intervals and spoils its neighbours' predictions, hence the refit, and
    at most one row for each task.

    Args:
        probe: The model.
        rows: The positions of some support examples.
        misses: How far off each was when it was left out, on any common scale.
    """
    support, ranked = probe.support, rows[np.argsort(-misses, kind="stable")]
    worst = ranked[~pd.Series(support.tasks[ranked]).duplicated()][:_MOST]
    if not len(worst):
        return pd.DataFrame()
    without = probe.refitted([np.setdiff1d(support.members[support.tasks[row]], row) for row in worst])
    answer = without.distribution(support.features[worst], np.arange(len(worst)))
    assert isinstance(answer, NumberDistribution)
    lower, upper = answer.interval()
    given, expected = probe.truths(support.codes[worst])[:, 0], answer.mean.numpy()
    table = _named(probe, worst).assign(
        given=given, expected=expected, lower=lower.numpy(), upper=upper.numpy()
    )
    table["surprise"] = np.abs(given - expected) / (table["upper"] - expected).clip(lower=1e-12)
    return table[table["surprise"] > _SURPRISING].sort_values("surprise", ascending=False, ignore_index=True)


def wrong_labels(probe: WhatIfModel, rows: np.ndarray, probabilities: np.ndarray) -> pd.DataFrame:
    """The examples whose label the others find unlikely, the least likely first.

    Args:
        probe: The model.
        rows: The positions of some support examples.
        probabilities: Their (n, classes) probabilities when they were left out.
    """
    labels, codes = probe.trained.likelihood.labels(), probe.support.codes[rows].numpy()
    chance = probabilities[np.arange(len(rows)), codes]
    table = _named(probe, rows).assign(
        given=labels[codes], expected=labels[probabilities.argmax(1)], chance=chance
    )
    # Where every task has classes of its own, labels are no matter of chance, so less doubt is needed.
    doubtful = chance < (
        _UNLIKELY / len(labels) if probe.support.likelihood.is_shared else probabilities.max(1) / 3
    )
    return table[doubtful].sort_values("chance", ignore_index=True).head(_MOST)


def _named(probe: WhatIfModel, rows: np.ndarray) -> pd.DataFrame:
    support = probe.support
    table = pd.DataFrame({"example": [support.sources[row] for row in rows]})
    return table.assign(task=np.take(support.names, support.tasks[rows])) if any(support.names) else table
