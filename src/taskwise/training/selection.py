"""Whether an earlier check really beat the last one, or only had more luck with the validation data.

Of several checks with the same true error, the best of the earlier ones nearly always looks better than the
last. The last has had all of the training and the lowest rate, so it is kept unless that is clearly wrong.
"""

import numpy as np

from taskwise.evaluation.intervals import without_each_unit

PARTS = "validation_parts"
"""The figure in which a job may give its error as independent parts, whose mean is its `validation_error`."""

_STANDARD_ERRORS = 1.645  # a one-sided test at 5%
_GROSS = 1.5  # an error this many times the other's is no luck, though a few wild parts make it look unsure


def clearly_beats(earlier: np.ndarray, last: np.ndarray) -> bool:
    """Compare two checks' errors on the same parts of the validation data, in pairs."""
    gains = last - earlier
    if len(gains) < 2 or not np.isfinite(gains).all() or last.mean() > _GROSS * earlier.mean():
        return True
    return bool(gains.mean() > _STANDARD_ERRORS * gains.std(ddof=1) / np.sqrt(len(gains)))


def independent_parts(errors: np.ndarray, units: np.ndarray | None) -> np.ndarray:
    """Turn episodes' errors into one for each of the (E, U) classes or tasks that they were drawn from.

    Episodes that share a class share its luck. The parts are the jackknife's pseudo-values, whose spread
    shows how much the mean depends on which units there are.
    """
    if units is None:
        return errors
    without, _ = without_each_unit(errors, units)
    if len(without) < 2:
        return errors
    return errors.mean() + (len(without) - 1) * (without.mean() - without)
