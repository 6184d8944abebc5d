"""Task ids as keys, made in one way for fitting, adapting and predicting."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from taskwise.data.tables.cells import as_text

ONE_TASK = ""
"""The key of examples that name no task, and so all belong to the same one."""


class TaskKeys:
    """Some known tasks, among which any spelling of an id finds its task.

    A key is text, so 007 is not 7. But 7, 7.0 and "7" are one task, whatever their type.

    >>> TaskKeys(["7", "north"]).positions([7.0, " north", "007", None]).tolist()
    [0, 1, -1, -1]

    Args:
        names: The known tasks' keys, in order.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        spelled = pd.Series(self.names, dtype="string")
        places = pd.Series(np.tile(np.arange(len(spelled)), 2), pd.concat([spelled, _plainest(spelled)]))
        self._places = places[~places.index.duplicated()]

    @staticmethod
    def of(ids: Any) -> pd.Series:
        """Each id's key, or NA where the id is missing. A task's key is the first spelling of its id."""
        ids = ids if isinstance(ids, pd.Series) else pd.Series(ids)
        codes, distinct = pd.factorize(ids)
        spelled = as_text(pd.Series(np.asarray(distinct)).infer_objects(), keep_words=True)
        first = spelled.groupby(_plainest(spelled), dropna=False).transform("first")
        return first.reindex(codes).set_axis(ids.index)

    def positions(self, ids: Any) -> np.ndarray:
        """Each id's position among the known tasks, or -1 if it is missing or not among them."""
        codes, keys = pd.factorize(self.of(ids))
        spelled = pd.Series(keys, dtype="string")
        exact, loose = (self._places.index.get_indexer(text) for text in (spelled, _plainest(spelled)))
        matches = np.where(exact >= 0, exact, loose)
        places = np.where(matches >= 0, self._places.to_numpy()[matches] if self.names else -1, -1)
        return np.append(places, -1)[codes]


def _plainest(spelled: pd.Series) -> pd.Series:
    """Whole numbers lose the decimal zeros that they get in a column of floats."""
    return spelled.str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True)
