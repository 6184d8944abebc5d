"""Finding the copies in a support, whose few rows cannot show what chance would do."""

import numpy as np
import pandas as pd

from taskwise.data.comparable import Comparable
from taskwise.data.copies.keys import counts, firsts, keys_of, steps_of
from taskwise.data.copies.rows import common_factors, occurrence
from taskwise.data.rows import Rows

_LEAST_ODDS = 25  # d distinct rows all stand a multiple of k times by chance about once in k^d tasks


def times_given(rows: Rows, coarse: bool) -> np.ndarray:
    """How many of the given examples each one stands for: 0 for a copy, and 1 or more for one to keep.

    Repeating each example that often gives back the whole support, which a later update needs.

    >>> x, y = np.array([[0.3], [0.7], [0.3]]), np.array([1.5, 2.5, 1.5])
    >>> times_given(Rows(x, tasks=np.zeros(3, int), targets=y), coarse=False)
    array([2, 1, 0])

    Args:
        rows: The support, with its tasks and targets. Examples at different times are never copies.
        coarse: Whether the run's training data `has_real_repeats`. If not, every repeat is a copy. If so,
            repeats are real, unless all rows of a task stand a multiple of some number of times.
    """
    if not len(rows):
        return np.zeros(0, int)
    assert rows.tasks is not None
    tasks, inputs = rows.tasks, Comparable.of_numbers(rows.features).columns
    columns = pd.concat([inputs, pd.Series(rows.targets)], axis=1, ignore_index=True)
    moments = [] if rows.times is None else [pd.factorize(rows.times)[0]]
    first = firsts(tasks, keys_of(columns, steps_of(columns, tasks)), *moments)
    times, is_first = counts(first), first == np.arange(len(first))
    if not coarse:
        return times * is_first
    factors, sizes = common_factors(tasks, times)[tasks], counts(tasks, among=is_first)
    factors = np.where(sizes * np.log(factors) >= np.log(_LEAST_ODDS), factors, 1)
    return factors * (occurrence(first) < times // factors)
