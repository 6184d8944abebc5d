"""Inputs in the form in which copies are recognised. Each `Format` makes this of its own kind of input."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from taskwise.compute.randomness import generator

_MOST_COLUMNS, _PROJECTIONS = 64, 8
_BLOCK = 20_000_000  # how many numbers are projected at once


@dataclass(frozen=True)
class Comparable:
    """Two inputs are the same if their rows of `columns` are: numbers up to rounding, all else exactly.

    Attributes:
        columns: One row for each input.
        portable: Columns to use in place of `columns` when comparing with another data set, for a format
            whose `columns` have a meaning only within this one.
    """

    columns: pd.DataFrame
    portable: pd.DataFrame | None = None

    @classmethod
    def of_numbers(cls, rows: np.ndarray) -> Self:
        """An array with one entry for each input. Wide inputs are compared by a few random projections."""
        flat = rows.reshape(len(rows), -1)
        if flat.shape[1] <= _MOST_COLUMNS:
            return cls(pd.DataFrame(flat))
        directions = generator(0, "copies").normal(size=(flat.shape[1], _PROJECTIONS))
        blocks = np.array_split(flat, flat.size // _BLOCK + 1)
        return cls(pd.DataFrame(np.concatenate([block @ directions for block in blocks])))

    @classmethod
    def of_texts(cls, texts: pd.Series) -> Self:
        """Texts are compared without their case and spacing. An empty text is a copy of nothing."""
        plain = ["".join(text.casefold().split()) or f" {row}" for row, text in enumerate(texts)]
        return cls(pd.DataFrame({"text": plain}, dtype=object))
