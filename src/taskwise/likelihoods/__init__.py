"""What kind of value the target is. A `Likelihood` encodes it, scores it, and makes its `Distribution`."""

import numpy as np

from taskwise.config import DataConfig
from taskwise.config.schema import TargetKind
from taskwise.likelihoods.amount import Amount, look_like_amounts
from taskwise.likelihoods.base import Likelihood
from taskwise.likelihoods.classes import NewClasses, SharedClasses
from taskwise.likelihoods.number import Number, are_whole
from taskwise.likelihoods.ranks import Ranks
from taskwise.likelihoods.share import Share, look_like_shares

LIKELIHOODS: dict[str, type[Likelihood]] = {
    "shared classes": SharedClasses,
    "number": Number,
    "amount": Amount,
    "share": Share,
    "ranks": Ranks,
    "new classes": NewClasses,
}
"""Each likelihood by its stored name, from general to special. The last one that claims a target gets it."""

__all__ = ["LIKELIHOODS", "Amount", "Likelihood", "NewClasses", "Number", "Ranks", "Share", "SharedClasses"]


def likelihood_for(labels: np.ndarray, tasks: np.ndarray | None, config: DataConfig) -> type[Likelihood]:
    """Decide what kind of value these training labels are. `tasks` names each one's task, if any has one."""
    return next(kind for kind in reversed(LIKELIHOODS.values()) if kind.claims(labels, tasks, config))


def apparent_kind(values: np.ndarray) -> TargetKind:
    """Say which `data.target_kind` these training targets look like."""
    if look_like_shares(values):
        return "share"
    if look_like_amounts(values):
        return "count" if are_whole(values) else "positive"
    return "whole" if are_whole(values) else "number"
