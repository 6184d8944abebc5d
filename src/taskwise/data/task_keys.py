"""Turning task ids into keys, in the same way for fitting, adapting and predicting."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from taskwise.data.tables.cells import MISSING, TEXT, as_text
from taskwise.data.tables.numbers import matches

ONE_TASK = ""
"""The key of examples that name no task, and so all belong to the same one."""


class TaskKeys:
    """A list of known tasks, in which an id can be looked up however it is spelled or typed.

    A key is text, so 007 is not 7. But 7, 7.0 and "7" are one task, whatever their type. An id of
    several columns is their keys joined, as in `north / 3`.

    An empty id is missing, and so is one such as `nan` or `null`. `NA` is a task only among
    ids that are all short codes in capitals, as Namibia's is, and `none` only among other words.

    >>> TaskKeys(["7", "north"]).positions([7.0, " north", "007", None]).tolist()
    [0, 1, -1, -1]

    Args:
        names: The known tasks' keys, in order.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        spelled = pd.Series(self.names, dtype=TEXT)
        spellings = pd.Index(pd.concat([spelled, _plainest(spelled)]), dtype=object)  # keeps its hash table
        places = pd.Series(np.tile(np.arange(len(spelled)), 2), spellings)
        self._places = places[~places.index.duplicated()]

    @staticmethod
    def of(ids: Any, known: Sequence[str] = ()) -> pd.Series:
        """Each id's key, or NA where the id is missing. A task's key is the first spelling of its id.

        Args:
            ids: One id for each row, or a table of their parts.
            known: The keys of some training tasks, which show whether `NA` and `none` can name a task.
        """
        codes, spelled = _distinct(ids)
        spelled = spelled.mask(_stand_for_missing(spelled, known))
        if len(spelled) > 1:
            spelled = spelled.groupby(_plainest(spelled), dropna=False).transform("first")
        return spelled.reindex(codes).set_axis(
            ids.index if isinstance(ids, pd.Series | pd.DataFrame) else range(len(codes))
        )

    def positions(self, ids: Any) -> np.ndarray:
        """Each id's position among the known tasks, or -1 if it is missing or not among them."""
        codes, spelled = _distinct(ids)
        exact, loose = (
            self._places.index.get_indexer(text.astype(object)) for text in (spelled, _plainest(spelled))
        )
        hits = np.where(exact >= 0, exact, loose)
        places = np.where(hits >= 0, self._places.to_numpy()[hits] if self.names else -1, -1)
        return np.append(places, -1)[codes]


def parts_of(keys: Sequence[str], columns: list[str]) -> pd.DataFrame:
    """Split tasks' keys into the columns that they were made from. A column of integers gets that type."""
    parts = pd.Series(keys, dtype=TEXT).to_frame()
    if len(columns) > 1:
        parts = (
            parts[0]
            .str.split(" / ", expand=True, regex=False)
            .apply(lambda part: part.str.replace("//", "/"))
        )
    are_integers = parts.apply(lambda part: matches(part, r"0|-?[1-9]\d{0,17}").all())
    return parts.astype(dict.fromkeys(parts.columns[are_integers], "int64")).set_axis(columns, axis=1)


def _distinct(ids: Any) -> tuple[np.ndarray, pd.Series]:
    """Each id's position among the distinct ids (-1 if it is null), and the distinct ids as text."""
    if not isinstance(ids, pd.Series) and np.asarray(ids, object).ndim == 2:
        ids = _joined(pd.DataFrame(ids))
    codes, distinct = pd.factorize(
        ids if isinstance(ids, pd.Series) else pd.Series(np.asarray(ids, object), dtype=object)
    )
    return codes, as_text(pd.Series(np.asarray(distinct, object), dtype=object), keep_words=True)


def _joined(columns: pd.DataFrame) -> pd.Series:
    """One id from several parts, which is missing if any of them is."""
    parts = [_plainest(TaskKeys.of(cells)) for _, cells in columns.items()]
    first, *others = (part.str.replace("/", "//", regex=False) for part in parts)
    return first.str.cat(others, sep=" / ") if others else first


def _stand_for_missing(spelled: pd.Series, known: Sequence[str]) -> pd.Series:
    """Which ids mean "missing". The known tasks, or else the other ids, show if such a word is a name."""
    is_word = spelled.isna() | spelled.str.lower().isin(MISSING)
    if not is_word.any():
        return is_word
    others = pd.Series(known, dtype=TEXT) if known else spelled[~is_word]
    names = [] if others.str.fullmatch(r"[-+.\deE]+").all() else ["none", "None", "Nan", "Nat", "Nil"]
    names += ["NA"] if len(others) and others.str.fullmatch("[A-Z]{2,5}").all() else []
    return is_word & ~spelled.isin([*names, *known])


def _plainest(spelled: pd.Series) -> pd.Series:
    """The ids without what a type adds: the zeros and exponents of floats, and the midnight of dates."""
    is_power = matches(spelled, r"\d(?:\.\d+)?[eE]\+(?:0?\d|1[0-4])")
    if is_power.any():
        spelled = spelled.mask(is_power, spelled[is_power].map(lambda cell: f"{float(cell):.15g}"))
    typed = r"^(-?\d+)(?:\.0+|,00?)$|^(\S+) 00:00:00$"
    is_typed = matches(spelled, typed)  # replacing is far slower than matching, and most ids need none
    return (
        spelled.mask(is_typed, spelled[is_typed].str.replace(typed, r"\1\2", regex=True))
        if is_typed.any()
        else spelled
    )
