"""ONNX operators as plain records, so that describing a graph does not need the `export` extra."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

INT64, DOUBLE = 7, 11
"""ONNX's numbers for the types that `Cast` is given."""


@dataclass(frozen=True)
class Node:
    """One operator, with the names of the values that it takes and gives."""

    operator: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    domain: str = ""


class Nodes:
    """A list of operators that is being written.

    Attributes:
        written: The operators, each after those that it depends on.
        constants: The arrays that they use, by name.
        columns: What each of the graph's inputs of strings holds, by the name of its column.
    """

    def __init__(self) -> None:
        self.written: list[Node] = []
        self.constants: dict[str, np.ndarray] = {}
        self.columns: dict[str, str] = {}
        self._known: dict[str, str] = {}  # what has been written, so that nothing is computed twice

    def strings(self, column: str, about: str) -> "Value":
        """Declare that the graph takes this column as strings, and return its cells."""
        self.columns.setdefault(column, about)
        return Value(self, column)

    def apply(self, operator: str, *inputs: Any, **attributes: Any) -> "Value":
        """Add an operator, and return its first output. An input that is no `Value` becomes a constant."""
        names = [each.name if isinstance(each, Value) else self._constant(each) for each in inputs]
        new = f"strings/{len(self.written)}"
        if (name := self._known.setdefault(repr((operator, names, attributes)), new)) == new:
            outputs = [name, f"{name}.counts"] if operator == "StringSplit" else [name]
            domain = "ai.onnx.ml" if operator == "LabelEncoder" else ""
            self.written.append(Node(operator, names, outputs, attributes, domain))
        return Value(self, name)

    def _constant(self, given: Any) -> str:
        is_text = isinstance(given, str) or (isinstance(given, list) and isinstance(given[0], str))
        array, new = np.asarray(given, object if is_text else None), f"strings/constant{len(self.constants)}"
        self.constants[name := self._known.setdefault(repr(array.tolist()), new)] = array
        return name


@dataclass(frozen=True)
class Value:
    """A tensor in the graph, with an entry for each row. Arithmetic is for float64, and takes floats."""

    nodes: Nodes
    name: str

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Value":
        """Add an operator whose first input is this value."""
        return self.nodes.apply(operator, self, *others, **attributes)

    def __add__(self, other: "Value | float") -> "Value":
        return self.apply("Add", other)

    def __sub__(self, other: "Value | float") -> "Value":
        return self.apply("Sub", other)

    def __mul__(self, other: "Value | float") -> "Value":
        return self.apply("Mul", other)

    def __truediv__(self, other: float) -> "Value":
        return self.apply("Div", other)

    def __floordiv__(self, other: float) -> "Value":
        return (self / other).apply("Floor")

    def choose(self, if_true: Any, if_false: Any) -> "Value":
        """Take one of two values in each row, by this truth value."""
        return self.apply("Where", if_true, if_false)

    def pick(self, table: np.ndarray | list[str]) -> "Value":
        """Take the table's entries at these positions, where −1 is the last."""
        return self.nodes.apply("Gather", table, self)

    def matches(self, pattern: str) -> "Value":
        """Tell which strings match a regular expression as a whole."""
        return self.apply("RegexFullMatch", pattern=pattern)

    def followed_by(self, *others: "Value | str") -> "Value":
        """Concatenate strings."""
        return self.apply("StringConcat", others[0]).followed_by(*others[1:]) if others else self

    def split(self, mark: str, count: int = 2) -> list["Value"]:
        """Split strings into so many pieces, of which any that are lacking are empty.

        With no `mark`, they are split at runs of spaces, and lose the spaces at their ends.
        """
        pieces = self.apply("StringSplit", delimiter=mark, maxsplit=count - 1)
        rows = Value(self.nodes, next(iter(self.nodes.columns))).apply("Shape")  # one for all columns
        shape = rows.apply("Concat", [count], axis=0)
        padded = pieces.apply("Concat", self.nodes.apply("Expand", "", shape), axis=1)
        return [padded.apply("Gather", number, axis=1) for number in range(count)]

    def look_up(self, spellings: Sequence[str], positions: Sequence[int]) -> "Value":
        """Give each string the position that goes with its spelling, or −1 if that is not listed."""
        return self.apply(
            "LabelEncoder", keys_strings=[*spellings, "\0"], values_int64s=[*positions, -1], default_int64=-1
        )
