"""What kind of value the target is. A `Likelihood` encodes it, scores it, and makes its `Distribution`."""

import numpy as np

from taskwise.config import DataConfig
from taskwise.likelihoods.amount import Amount
from taskwise.likelihoods.base import Likelihood
from taskwise.likelihoods.classes import NewClasses, SharedClasses
from taskwise.likelihoods.number import Number
from taskwise.likelihoods.ranks import Ranks

LIKELIHOODS: dict[str, type[Likelihood]] = {
    "shared classes": SharedClasses,
    "number": Number,
    "amount": Amount,
    "ranks": Ranks,
    "new classes": NewClasses,
}
"""Each likelihood by its stored name, from general to special. The last one that claims a target gets it."""

__all__ = ["LIKELIHOODS", "Amount", "Likelihood", "NewClasses", "Number", "Ranks", "SharedClasses"]


def likelihood_for(labels: np.ndarray, tasks: np.ndarray | None, config: DataConfig) -> type[Likelihood]:
    """Decide what kind of value these training labels are. `tasks` names each one's task, if any has one."""
    return next(kind for kind in reversed(LIKELIHOODS.values()) if kind.claims(labels, tasks, config))
