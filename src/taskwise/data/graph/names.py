"""Finding categories and task ids in a graph, in the spellings that Python accepts for them.

ONNX can trim a string, lower its ASCII letters and look it up in a table. So the table lists the likely
spellings of each name, and Python's own reader says, while the graph is written, what each of them means.
"""

import re
import string
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from taskwise.data.graph.nodes import Nodes, Value
from taskwise.data.tables.cells import TEXT
from taskwise.data.task_keys import TaskKeys

_BLANKS = "\t\r\n\xa0"
_MOST_WORDS = 8  # runs of spaces after so many words stay as they are
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_TRUTHS = {"true": ["yes", "y"], "false": ["no", "n"]}
_TYPOGRAPHY = [{"'": "’"}, {"-": "–"}, {"-": "—"}, {"’": "'", "‘": "'", "–": "-", "—": "-"}]


@dataclass(frozen=True)
class Names:
    """Reads a column of strings as positions among some names, with −1 for any other string.

    Attributes:
        column: The graph's input.
        about: What that input holds.
        names: The known names.
        positions: Python's reader, which takes a series of strings.
        caseless: Whether that reader ignores letter case, runs of spaces, typography and a last full stop.
    """

    column: str
    about: str
    names: Sequence[str]
    positions: Callable[[pd.Series], np.ndarray]
    caseless: bool = False

    def __call__(self, nodes: Nodes) -> Value:
        spellings = dict.fromkeys(each for name in self.names for each in self._spellings(name))
        meant = self.positions(pd.Series([*self.names, *spellings], dtype=TEXT)).tolist()
        words = min(max(len(name.split()) for name in self.names), _MOST_WORDS) if self.caseless else 1
        table: dict[str, int] = {}
        exact: dict[str, int] = {}  # for names that tidying would confuse with others
        for spelling, position in zip([*self.names, *spellings], meant, strict=True):
            if position >= 0 and table.setdefault(self._tidied(spelling, words), position) != position:
                exact[spelling] = position
        cells = nodes.strings(self.column, self.about)
        plain = tidied(cells, words)
        if self.caseless:  # any other locale may be missing from the server
            plain = plain.apply("StringNormalizer", case_change_action="LOWER", locale="C")
        found = plain.look_up(list(table), list(table.values()))
        if not exact:
            return found
        first = cells.look_up(list(exact), list(exact.values()))
        return first.apply("Less", 0).choose(found, first)

    def _spellings(self, name: str) -> list[str]:
        forms = [name, *_typed_forms(name), *(_TRUTHS.get(name, ()) if self.caseless else ())]
        if self.caseless:
            forms += [name.translate(str.maketrans(change)) for change in _TYPOGRAPHY]
            forms += [case(form) for form in forms for case in (str.upper, str.title, str.capitalize)]
            forms += [changed for form in forms for changed in (f"{form}.", form.rstrip("."))]
        return [*forms, *(unicodedata.normalize("NFD", form) for form in forms)]

    def _tidied(self, spelling: str, words: int) -> str:
        """What the graph makes of this string before it looks it up."""
        for blank in _BLANKS:
            spelling = spelling.replace(blank, " ", 1)
        pieces = spelling.strip(" ")
        pieces = re.sub(" +", " ", pieces, count=words - 1) if words > 1 else pieces
        return pieces.translate(_LOWER) if self.caseless else pieces


@dataclass(frozen=True)
class Tasks:
    """Reads the one or more columns of a task's id as its position among the `keys`, or −1 for a new task."""

    columns: Sequence[str]
    keys: Sequence[str]

    def __call__(self, nodes: Nodes) -> Value:
        about = "the task's id; one that had no support gets the prior"
        if len(self.columns) == 1:
            return Names(self.columns[0], about, self.keys, TaskKeys(self.keys).positions)(nodes)
        parts = []
        for number, column in enumerate(self.columns):
            distinct = list(dict.fromkeys(key.split(" / ")[number] for key in self.keys))
            ids = [piece.replace("//", "/") for piece in distinct]
            parts.append(Names(column, about, ids, TaskKeys(ids).positions)(nodes).pick([*distinct, ""]))
        first, *others = parts
        for part in others:
            first = first.followed_by(" / ", part)
        return first.look_up(self.keys, range(len(self.keys)))


def tidied(cells: Value, words: int = 1) -> Value:
    """Trim strings, and leave single spaces between their first `words` words."""
    for blank in _BLANKS:
        before, after = cells.split(blank)
        cells = before.followed_by(" ", after)
    first, *others = cells.split("", words)
    for word in others:
        first = first.followed_by(" ", word)
    return first.split("", 1)[0] if others else first


def _typed_forms(name: str) -> list[str]:
    """How a name that is a number or a date is written when it comes from a column of another type."""
    if re.fullmatch(r"\d{4}-\d\d-\d\d(?: 00:00:00)?", name):
        return [name[:10], f"{name[:10]} 00:00:00"]
    if not re.fullmatch(r"-?\d+(?:[.,]\d+)?", name):
        return []
    pointed = name.replace(",", ".")
    whole = re.sub(r"\.0+$", "", pointed)
    forms = [pointed] if "." in whole else [whole, f"{whole}.0", f"{whole}.00"]
    return [*forms, *(form.replace(".", ",") for form in forms), repr(float(pointed))]
