"""The columns of a table of answers, in the user's labels and units."""

import numpy as np

from taskwise.data.targets import Targets
from taskwise.uncertainty.regions import Intervals, Sets

Columns = dict[str, np.ndarray]


def point_columns(result: Intervals | Sets, targets: Targets) -> Columns:
    """Each query's `prediction`, and for classes the `confidence` in it."""
    if isinstance(result, Intervals):
        return {"prediction": result.expected.numpy()}
    labels = targets.labels()[result.logits.argmax(1).numpy()]
    return {"prediction": labels, "confidence": result.probabilities.amax(1).numpy()}


def region_columns(result: Intervals | Sets, targets: Targets, sets: bool) -> Columns:
    """The `lower` and `upper` bounds of numbers or, if `sets` are wanted, the `set` of classes."""
    if isinstance(result, Intervals):
        return {"lower": result.lower.numpy(), "upper": result.upper.numpy()}
    if not sets:
        return {}
    labels, (distinct, which) = (
        targets.labels(),
        np.unique(result.members.numpy(), return_inverse=True, axis=0),
    )
    return {"set": np.array(["|".join(map(str, labels[members])) for members in distinct])[which.ravel()]}


def probability_columns(result: Intervals | Sets, targets: Targets) -> Columns:
    """A column for each class."""
    assert isinstance(result, Sets)
    by_class = zip(targets.labels(), result.probabilities.numpy().T, strict=True)
    return {f"probability_{label}": values for label, values in by_class}
