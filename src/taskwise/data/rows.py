"""Examples as numbers, in the one form that every stage after reading works on."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

_ARRAYS = ("features", "tasks", "targets", "times", "drift", "weights")


@dataclass(frozen=True, eq=False)
class Rows:
    """Each array has an entry for each example. What is not known of the examples is None.

    Attributes:
        features: The encoded inputs, perhaps memory-mapped, or what an encoder has made of them.
        tasks: The position of each example's task among the tasks at hand.
        targets: The encoded targets.
        times: Each example's value in the order column, whether or not that is an input. Dates count days.
        drift: What `extrapolation.drift` gives for each input. It is None if none lies outside the range.
        weights: How much each example counts. The mean training weight is 1.
        problems: By position, why an example cannot be used. Its features are then only a placeholder.
    """

    features: np.ndarray
    tasks: np.ndarray | None = None
    targets: np.ndarray | None = None
    times: np.ndarray | None = None
    drift: np.ndarray | None = None
    weights: np.ndarray | None = None
    problems: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, positions: np.ndarray) -> Self:
        """Select examples, none of which may have a problem."""
        return type(self)(**{name: values[positions] for name, values in self._arrays().items()})

    @property
    def usable(self) -> np.ndarray:
        """The positions of the examples that have no problem."""
        return np.delete(np.arange(len(self)), list(self.problems))

    def with_features(self, features: np.ndarray) -> Self:
        """Return the same examples with other features."""
        return replace(self, features=features)

    def followed_by(self, more: Self) -> Self:
        """Concatenate two sets of examples without problems, keeping what is known of both."""
        first, second = self._arrays(), more._arrays()
        if more.drift is not None:
            first.setdefault("drift", np.zeros(len(self)))
        both: dict = {name: np.concatenate([first[name], second[name]]) for name in first.keys() & second}
        return type(self)(**both)

    def _arrays(self) -> dict:
        return {name: values for name in _ARRAYS if (values := getattr(self, name)) is not None}
