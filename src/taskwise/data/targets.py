"""Between users' labels and the numbers that learners see."""

from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel
from torch import Tensor

from taskwise.config.schema import Goal, TargetKind
from taskwise.errors import TaskwiseError, listing

Label = bool | int | float | str

MOST_SHARED_CLASSES = 200
KIND_NAMES = {"number": "a number", "positive": "a positive amount", "count": "a count"}


class Targets(BaseModel, frozen=True):
    """How labels are encoded.

    Attributes:
        classes: The classes, which become their positions here. It is None in regression, and empty where
            each task brings classes of its own.
        mean: What is taken from a number, before it is divided by `scale`.
        kind: A `count` or a `positive` amount is never negative, and neither are its predictions or their
            bounds. It is scaled but not centred, so that a learner knows where its zero is.
        goal: For the scores of trials, which way is better. A failed trial is infinitely bad.
    """

    classes: list[Label] | None = None
    mean: float = 0.0
    scale: float = 1.0
    kind: TargetKind = "number"
    goal: Goal | None = None

    @classmethod
    def of_numbers(cls, values: np.ndarray, kind: TargetKind = "number") -> Self:
        """The encoding that gives these training values a deviation of 1."""
        mean = float(values.mean()) if kind == "number" else 0.0
        return cls(mean=mean, scale=float(values.std()) or 1.0, kind=kind)

    @classmethod
    def of_classes(cls, labels: np.ndarray) -> Self:
        """The classes among these labels, in order."""
        distinct = [label.item() if isinstance(label, np.generic) else label for label in pd.unique(labels)]
        return cls(classes=sorted(distinct, key=lambda label: (isinstance(label, str), label)))

    @property
    def outputs(self) -> int | None:
        """As in `Problem`."""
        return 1 if self.classes is None else len(self.classes) or None

    def encode(self, labels: np.ndarray) -> np.ndarray:
        """The labels as a learner sees them. Any that this encoding cannot hold are refused."""
        if self.classes is None:
            is_regression(labels, "regression")
            if self.kind != "number" and (labels < 0).any():
                raise TaskwiseError(
                    f"The target is modelled as {KIND_NAMES[self.kind]}, which cannot be negative, and it "
                    f"holds {listing(pd.unique(labels[labels < 0]))}. Correct those rows, or empty their "
                    "cells. If they are right, the run must be fitted with data.target_kind=number."
                )
            return ((labels.astype(np.float64) - self.mean) / self.scale).astype(np.float32)
        exact = {label: position for position, label in enumerate(self.classes)}
        loose = {_spelling(label): position for label, position in exact.items()}
        codes, distinct = pd.factorize(labels)
        positions = np.array([exact.get(label, loose.get(_spelling(label), -1)) for label in distinct], int)
        if (positions < 0).any():
            raise TaskwiseError(
                f"The labels {listing(distinct[positions < 0])} are not among the classes that this run was "
                f"fitted on ({listing(self.classes, 10)}). Correct them, or fit again with them."
            )
        return positions[codes]

    def decode(self, values: Tensor) -> Tensor:
        """Encoded numbers in the user's units, in float64. It keeps their order, so it serves for bounds."""
        decoded = values.double() * self.scale + self.mean
        return decoded if self.kind == "number" else decoded.clamp_min(0)

    def labels(self) -> np.ndarray:
        """The classes as an array, each of the type that it was given in."""
        assert self.classes is not None
        return np.array(self.classes, dtype=None if len(set(map(type, self.classes))) == 1 else object)


def _spelling(label: object) -> str:
    return str(label).strip().casefold()


def target_kind(values: np.ndarray) -> TargetKind:
    """What numbers look like: counts or positive amounts if none is negative and zero is within reach.

    Where zero lies three deviations or more below the mean, it bounds nothing and bends no scale.
    """
    if values.min() < 0 or values.mean() >= 3 * values.std():
        return "number"
    return "positive" if (values % 1).any() else "count"


def is_regression(labels: np.ndarray, problem: str | None) -> bool:
    """A numeric target with more than two values is regression, unless `problem` says otherwise."""
    numeric = labels.dtype.kind in "iuf"
    if problem == "regression" and not numeric and labels.dtype.kind != "b":
        raise TaskwiseError(
            f"Regression needs a numeric target, and this one holds {listing(pd.unique(labels), 3)}. "
            "Correct it, or drop --problem regression."
        )
    count = len(pd.unique(labels))
    if problem == "regression" or (problem is None and numeric and count > 2):
        return True
    if not 2 <= count <= MOST_SHARED_CLASSES:
        raise TaskwiseError(
            f"The target has {count} distinct values ({listing(pd.unique(labels), 3)}), and classification "
            f"takes 2 to {MOST_SHARED_CLASSES}. Check --target."
        )
    return False
