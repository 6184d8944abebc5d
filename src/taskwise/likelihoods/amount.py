"""Targets that cannot be negative: counts and positive amounts."""

from typing import Self, final

import numpy as np
import pandas as pd

from taskwise.config import DataConfig
from taskwise.errors import TaskwiseError, listing
from taskwise.likelihoods.domain import Domain
from taskwise.likelihoods.number import Number, Numeric, require_numbers

NOUNS = {"positive": "a positive amount", "count": "a count"}


@final
class Amount(Numeric, frozen=True):
    """A count or a positive amount. Neither its predictions nor their bounds are ever negative.

    It is scaled but not centred, so that a learner knows where zero is.

    Attributes:
        noun: What messages call it.
    """

    kind: str = "amount"
    noun: str = NOUNS["positive"]

    @classmethod
    def claims(cls, labels: np.ndarray, tasks: np.ndarray | None, config: DataConfig) -> bool:
        return config.target_kind in NOUNS and Number.claims(labels, tasks, config)

    @classmethod
    def fit(cls, labels: np.ndarray, tasks: np.ndarray | None, seen: np.ndarray, config: DataConfig) -> Self:
        number = Number.fit(labels, tasks, seen, config)
        return cls(
            scale=number.scale, extremes=number.extremes, whole=number.whole, noun=NOUNS[config.target_kind]
        )

    @property
    def domain(self) -> Domain:
        return Domain(lower=0.0, whole=self.whole)

    def encode(self, labels: np.ndarray) -> np.ndarray:
        require_numbers(labels)
        if (labels < 0).any():
            raise TaskwiseError(
                f"The target is modelled as {self.noun}, which cannot be negative, and it "
                f"holds {listing(pd.unique(labels[labels < 0]))}. Correct those rows, or empty their "
                "cells. If they are right, the run must be fitted with data.target_kind=number."
            )
        return super().encode(labels)

    def stabilised(self, targets: np.ndarray) -> np.ndarray:
        """The square root, without which the largest amounts would dominate a least-squares fit."""
        return np.sqrt(targets)


def look_like_amounts(values: np.ndarray) -> bool:
    """Whether zero bounds these values. Three standard deviations or more below the mean, it does not."""
    return bool(values.min() >= 0 and values.mean() < 3 * values.std())
