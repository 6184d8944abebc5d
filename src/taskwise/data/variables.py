"""The user's columns, each with the encoded features that represent it."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Variable:
    """One column, as an explanation sees it.

    Attributes:
        name: The user's name for it.
        span: Where its features lie among a row's.
        usual: The features of an average or unknown cell.
        unit: For a number or a date, the change in its value that raises its first feature by 1.
        levels: For a category, the features of each of its commonest values.
        dated: Whether the quantity is a date, in days since 1970.
    """

    name: str
    span: slice
    usual: np.ndarray
    unit: float | None = None
    levels: dict[str, np.ndarray] = field(default_factory=dict)
    dated: bool = False

    def set_to(self, rows: np.ndarray, features: np.ndarray) -> np.ndarray:
        """A copy of the encoded rows in which this column has these features."""
        changed = rows.copy()
        changed[:, self.span] = features
        return changed

    def raised(self, rows: np.ndarray, step: float) -> np.ndarray:
        """A copy of the encoded rows in which this quantity is higher by `step` times its `unit`."""
        changed = rows.copy()
        changed[:, self.span.start] += step
        return changed
