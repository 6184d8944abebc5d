"""Requirements: linear inequalities over the names of columns. They are parsed, and never evaluated."""

import ast
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from taskwise.errors import TaskwiseError, unknown

_FORM = 'Write a linear inequality, such as "temperature + 10 * cycles <= 150".'
_STRICT = 1e-9  # a strict bound is moved inwards by this share of itself, which is more than any rounding
_SIGNS = str.maketrans({"≤": "<=", "≥": ">=", "−": "-", "×": "*"})

Terms = dict[str, float]
"""The weight of each column in a sum. Its constant is under the empty name."""


@dataclass(frozen=True)
class Requirement:
    """low ≤ Σ weight · column ≤ high, where one bound may be infinite.

    Attributes:
        text: How the user wrote it.
        weights: By column.
    """

    text: str
    weights: Mapping[str, float]
    low: float
    high: float

    def total(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the sum for each row. A setting that is not used counts as 0, and a sum of none is NaN."""
        terms = np.array([weight * np.asarray(values[name], float) for name, weight in self.weights.items()])
        return np.where(np.isnan(terms).all(0), np.nan, np.nansum(terms, 0))

    def is_broken(self, values: Mapping[str, np.ndarray], slack: float = 0.0) -> np.ndarray:
        """Return which rows miss a bound by more than this share of their sum."""
        total = self.total(values)
        return np.maximum(self.low - total, total - self.high) > slack * abs(total)


def parse_requirements(texts: Iterable[str], columns: Mapping[str, str]) -> list[Requirement]:
    """Parse inequalities. Those that bound the same sum become one.

    >>> parse_requirements(["2 * (Yield - 1) >= 10"], {"yield": "yield"})[0].weights
    {'yield': 2.0}

    Args:
        texts: The inequalities. A name may have spaces and any letter case, and may stand in backticks.
        columns: The column that each name stands for.
    """
    parsed: list[Requirement] = []
    for requirement in (each for text in texts for each in _Parser(text, columns).requirements()):
        for place, earlier in enumerate(parsed):
            if (both := _merged(earlier, requirement)) is not None:
                parsed[place] = both
                break
        else:
            parsed.append(requirement)
    for requirement in parsed:
        if requirement.low > requirement.high:
            raise TaskwiseError(f"Nothing meets {requirement.text!r}. Loosen a bound.")
    return parsed


def _merged(first: Requirement, second: Requirement) -> Requirement | None:
    """Return the one requirement that these make, if their weights are in proportion."""
    if set(first.weights) != set(second.weights):
        return None
    ratios = [weight / second.weights[name] for name, weight in first.weights.items()]
    if not np.allclose(ratios, ratios[0], 1e-12, 0):
        return None
    low, high = sorted([ratios[0] * second.low, ratios[0] * second.high])
    text = " and ".join(dict.fromkeys([first.text, second.text]))
    return replace(first, text=text, low=max(first.low, low), high=min(first.high, high))


class _Parser:
    """Puts a placeholder for each column's name, which may be any text, and reads Python's syntax tree."""

    def __init__(self, text: str, columns: Mapping[str, str]) -> None:
        if not isinstance(text, str):
            raise TaskwiseError(f"A requirement is text, and not {text!r}. {_FORM}")
        self._text, self._columns = text, columns
        self._placeholders: dict[str, str] = {}

    def requirements(self) -> list[Requirement]:
        """Return one requirement for each comparison, as `20 <= temperature <= 80` has two."""
        names = sorted(
            (name for name in self._columns if re.search(r"[^\d.\s]", name)), key=len, reverse=True
        )
        known = "|".join(re.sub(r"\\ |_", "[ _]+", re.escape(name)) for name in names)
        pattern = rf"`[^`]+`|(?<![\w.])(?:{known})(?![\w.])|(?<![\w.])[^\W\d]\w*"
        source = re.sub(pattern, self._placeholder, self._text.translate(_SIGNS), flags=re.IGNORECASE)
        try:
            tree = ast.parse(source.strip(), mode="eval").body
            if not isinstance(tree, ast.Compare):
                raise self._refusal("is no comparison of two sums")
            sides = pairwise(map(self._terms, [tree.left, *tree.comparators]))
            return [self._compared(sign, *pair) for sign, pair in zip(tree.ops, sides, strict=True)]
        except (SyntaxError, RecursionError, MemoryError, OverflowError):
            raise self._refusal("cannot be read") from None

    def _placeholder(self, match: re.Match) -> str:
        written = match[0].strip("`")
        alike = [name for name in self._columns if _loose(name) == _loose(written)]
        if written not in self._columns and len(alike) != 1:
            error = unknown("column", written, dict.fromkeys(self._columns.values()))
            raise TaskwiseError(f"In the requirement {self._text!r}: {error}")
        placeholder = f"column{len(self._placeholders)}"
        self._placeholders[placeholder] = self._columns[written if written in self._columns else alike[0]]
        return placeholder

    def _compared(self, sign: ast.cmpop, left: Terms, right: Terms) -> Requirement:
        if not isinstance(sign, ast.Lt | ast.LtE | ast.Gt | ast.GtE):
            raise TaskwiseError(
                f"The requirement {self._text!r} is no inequality. Fix a setting in the space, or give a sum "
                'two bounds, as in "0.99 <= a + b <= 1.01".'
            )
        terms = _sum(left, _times(right, -1))
        bound, weights = -terms.pop("", 0.0), {name: weight for name, weight in terms.items() if weight}
        if not weights or not all(map(math.isfinite, [bound, *weights.values()])):
            raise self._refusal("needs a column, and finite numbers")
        margin = (_STRICT * abs(bound) + 1e-300) * isinstance(sign, ast.Lt | ast.Gt)
        if isinstance(sign, ast.Lt | ast.LtE):
            return Requirement(self._text, weights, -math.inf, bound - margin)
        return Requirement(self._text, weights, bound + margin, math.inf)

    def _terms(self, node: ast.expr) -> Terms:
        match node:
            case ast.Constant(value=int() | float() as number):
                return {"": float(number)}
            case ast.Name(id=placeholder) if placeholder in self._placeholders:
                return {self._placeholders[placeholder]: 1.0}
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                return _times(self._terms(operand), -1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(op=ast.Add() | ast.Sub() as sign, left=left, right=right):
                return _sum(
                    self._terms(left), _times(self._terms(right), -1 if isinstance(sign, ast.Sub) else 1)
                )
            case ast.BinOp(op=ast.Mult() | ast.Div() as sign, left=left, right=right):
                first, second = self._terms(left), self._terms(right)
                if set(second) == {""} and (second[""] or isinstance(sign, ast.Mult)):
                    return _times(first, second[""] if isinstance(sign, ast.Mult) else 1 / second[""])
                if set(first) == {""} and isinstance(sign, ast.Mult):
                    return _times(second, first[""])
        raise self._refusal("may only add columns, and multiply or divide them by numbers")

    def _refusal(self, cause: str) -> TaskwiseError:
        return TaskwiseError(f"The requirement {self._text!r} {cause}. {_FORM}")


def _loose(name: str) -> list[str]:
    return name.replace("_", " ").casefold().split()


def _times(terms: Terms, factor: float) -> Terms:
    return {name: factor * weight for name, weight in terms.items()}


def _sum(first: Terms, second: Terms) -> Terms:
    return {name: first.get(name, 0.0) + second.get(name, 0.0) for name in first | second}
