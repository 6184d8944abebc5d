"""Finding suspects: support examples whose targets the rest of their task makes very unlikely."""

import numpy as np
import pandas as pd
import torch

from taskwise.inference.explaining.what_if import WhatIfModel
from taskwise.likelihoods.distribution import NumberDistribution

_MOST_LISTED = 20
_MOST_REFITTED = 200  # tasks
# A number looks wrong if its tail has less than this chance. Among many examples it takes less still, so
# that a support without mistakes seldom has a suspect.
_RARE, _RAREST, _FALSE_ALARMS = 1e-4, 1e-6, 0.05
_UNLIKELY = 0.1  # the probability of the given label, as a share of 1 / classes


def wrong_numbers(model: WhatIfModel, rows: np.ndarray, residuals: np.ndarray) -> pd.DataFrame:
    """Refit each task without its worst row, and list the rows that then lie far out in either tail.

    A wrong row widens its own task's intervals, so it is judged by a fit without it. It also spoils the
    predictions of the task's other rows, so at most one row of each task is listed.

    Args:
        model: The model.
        rows: The positions of some support examples.
        residuals: Their absolute leave-one-out errors, on any scale that the tasks share.
    """
    support, ranked = model.support, rows[np.argsort(-residuals, kind="stable")]
    worst = ranked[~pd.Series(support.tasks[ranked]).duplicated()][:_MOST_REFITTED]
    if not len(worst):
        return pd.DataFrame()
    without = model.refitted([np.setdiff1d(support.members[support.tasks[row]], row) for row in worst])
    answer = without.distribution(support.features[worst], np.arange(len(worst)))
    assert isinstance(answer, NumberDistribution)
    lower, upper = (bound.numpy() for bound in answer.interval())
    given, expected = model.truths(support.codes[worst])[:, 0], answer.mean.numpy()
    table = _examples_table(model, worst).assign(given=given, expected=expected, lower=lower, upper=upper)
    # Each tail includes the value itself, which may be a whole number that single precision has blurred.
    value, blur = torch.from_numpy(given), 1e-5 * (model.trained.likelihood.scale + np.abs(given))
    tail = torch.minimum(answer.cdf(value + torch.tensor(blur)), 1 - answer.cdf(value - torch.tensor(blur)))
    table["surprise"] = -torch.special.ndtri(tail.clamp_min(_RAREST / 10)).numpy()
    is_rare = tail.numpy() < np.clip(_FALSE_ALARMS / len(support.codes), _RAREST, _RARE)
    suspects = table[is_rare & np.isfinite(lower)].sort_values("surprise", ascending=False, kind="stable")
    return suspects.head(_MOST_LISTED).reset_index(drop=True)


def wrong_labels(model: WhatIfModel, rows: np.ndarray, probabilities: np.ndarray) -> pd.DataFrame:
    """List the examples whose label is unlikely under leave-one-out, the least likely first.

    Args:
        model: The model.
        rows: The positions of some support examples.
        probabilities: Their (n, classes) leave-one-out probabilities.
    """
    labels, codes = model.trained.likelihood.labels(), model.support.codes[rows].numpy()
    chance, likeliest = probabilities[np.arange(len(rows)), codes], labels[probabilities.argmax(1)]
    table = _examples_table(model, rows).assign(given=labels[codes], expected=likeliest, chance=chance)
    # Shared classes are noisy outcomes, and an unlikely one is often right. A task's own classes are not,
    # so there it is enough that another label is three times as likely.
    threshold = _UNLIKELY / len(labels) if model.support.likelihood.is_shared else probabilities.max(1) / 3
    return table[chance < threshold].sort_values("chance", ignore_index=True).head(_MOST_LISTED)


def _examples_table(model: WhatIfModel, rows: np.ndarray) -> pd.DataFrame:
    """Start a table with each example's source, and its task if the tasks have names."""
    support = model.support
    table = pd.DataFrame({"example": model.examples(rows)})
    return table.assign(task=np.take(support.names, support.tasks[rows])) if any(support.names) else table
