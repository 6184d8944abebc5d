"""The ways in which people spell numbers. The patterns run in Arrow, whose matching takes linear time."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

CLOCK = "h:mm"
"""The unit of clock times and durations, which are read as hours."""

CURRENCIES = tuple("$€£¥₹₩₽")
PLAIN = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_BY_DECIMAL_MARK = {
    ".": rf"{PLAIN}|[+-]?[1-9]\d{{0,2}}(?:,\d{{2,3}})*,\d{{3}}(?:\.\d*)?",
    ",": r"[+-]?(?:\d+,?\d*|,\d+)(?:[eE][+-]?\d+)?|[+-]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?",
}
_AMOUNT = (
    rf"^(?P<sign>[-+(]?) ?(?P<currency>[{''.join(CURRENCIES)}]?) ?(?P<inner_sign>[-+(]?)"
    r"(?P<digits>[\d.,]+(?:[ '’]\d{3})*(?:[.,]\d+)?(?:[eE][-+]?\d+)?)(?P<minus>-?)"
    r"\)? ?(?P<unit>(?:[a-zA-Z/%$]|[^\x00-\x7f]){0,12})\)?$"
)
_TIME = (
    r"(?i)^(?:(?P<before>-?)(?P<days>\d{1,5}) days?,? \+?)?(?P<hours>\d{1,4}):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?$"
)
_PER_UNIT = {"%": 100, CLOCK: 3_600_000}


def matches(text: pd.Series | pa.Array, pattern: str) -> np.ndarray:
    """Which cells match the pattern in full. A missing cell never does."""
    return np.asarray(pc.match_substring_regex(_arrow(text), f"^(?:{pattern})$").fill_null(False))


def _arrow(text: pd.Series | pa.Array) -> pa.Array:
    array = pa.array(text, from_pandas=True) if isinstance(text, pd.Series) else text
    return array.cast(pa.string())


def groups(text: pd.Series | pa.Array, pattern: str) -> dict[str, pa.Array]:
    """What each named group of the pattern matches in each cell, or null where the pattern does not."""
    extracted = pc.extract_regex(_arrow(text), pattern)
    return {group.name: pc.struct_field(extracted, group.name) for group in extracted.type}


class Amounts:
    """Cells of stripped text, each split into digits and a unit. The decimal mark is chosen later.

    >>> amounts = Amounts(pd.Series(["1 250,5 kg", "(3%)", "1:30 pm", "soon"]))
    >>> amounts.values(",").tolist(), amounts.units.tolist()
    ([1250.5, -0.03, 13.5, nan], ['kg', '%', 'h:mm', ''])

    Attributes:
        digits: Each cell's sign, digits and marks, or null if it has another form.
        units: Each cell's unit or currency, which may be empty.
    """

    def __init__(self, text: pd.Series) -> None:
        cells = pc.replace_substring_regex(_arrow(text), "[\u00a0\u202f\u2009]", " ")
        parts = groups(pc.replace_substring_regex(cells, "[−–]", "-"), _AMOUNT)
        signs = pc.binary_join_element_wise(parts["sign"], parts["inner_sign"], parts["minus"], "")
        digits = pc.binary_join_element_wise(pc.replace_substring(signs, "(", "-"), parts["digits"], "")
        self.digits = pc.replace_substring_regex(digits, "[ '’]", "")
        units = pc.binary_join_element_wise(parts["currency"], parts["unit"], "").fill_null("")
        units = pc.replace_substring_regex(units, r"^([a-z]{3,})s$", r"\1")  # 1 day, 2 days
        if (is_time := matches(cells, _TIME)).any():
            self.digits = pc.if_else(is_time, _milliseconds(groups(cells, _TIME)), self.digits)
            units = pc.if_else(is_time, CLOCK, units)
        self.units: np.ndarray = np.asarray(units)

    def fit(self, decimal: str) -> np.ndarray:
        """Which cells are numbers if this is the decimal mark."""
        return matches(self.digits, _BY_DECIMAL_MARK[decimal])

    def open_marks(self) -> np.ndarray:
        """For each cell that could be a fraction or thousands, such as 1,250, its mark. Others are empty."""
        both = self.fit(".") & self.fit(",")
        return np.select([both & matches(self.digits, f".*[{mark}].*") for mark in ".,"], [*".,"], "")

    def values(self, decimal: str) -> np.ndarray:
        """The numbers under this decimal mark, with NaN for every other cell."""
        digits = pc.if_else(self.fit(decimal), self.digits, None)
        plain = pc.replace_substring(pc.replace_substring(digits, ".,".replace(decimal, ""), ""), ",", ".")
        divisors = np.select([self.units == unit for unit in _PER_UNIT], list(_PER_UNIT.values()), 1)
        return as_floats(plain) / divisors


def are_lists(text: pd.Series) -> bool:
    """Whether these cells are a few lists of sizes, such as a network's layers, and not decimal fractions.

    In a list, one size is a multiple of the next or also occurs by itself. The digits of a fraction are not.

    >>> are_lists(pd.Series(["64,64", "128,64", "256"])), are_lists(pd.Series(["19,99", "24,50"]))
    (True, False)
    """
    distinct = text.unique()
    if len(distinct) > 30 or not matches(pd.Series(distinct), r"[1-9]\d{0,4}(?:, ?[1-9]\d{0,4})*").all():
        return False
    lists = [[int(size) for size in cell.split(",")] for cell in distinct]
    pairs, firsts = [pair for sizes in lists for pair in pairwise(sizes)], {sizes[0] for sizes in lists}
    related = all(min(pair) > 1 and (max(pair) % min(pair) == 0 or pair[1] in firsts) for pair in pairs)
    return related and any(min(pair) >= 10 for pair in pairs)


def as_floats(plain: pd.Series | pa.Array) -> np.ndarray:
    """Cells that are all `PLAIN` or missing, in float64."""
    return np.array(_arrow(plain).cast(pa.float64()))


def _milliseconds(parts: dict[str, pa.Array]) -> pa.Array:
    """Clock times and durations in whole milliseconds, which read the same under either decimal mark."""
    days, hours, minutes, seconds = (
        as_floats(pc.binary_join_element_wise("0", parts[name].fill_null(""), ""))
        for name in ("days", "hours", "minutes", "seconds")
    )
    hours = np.where(matches(parts["half"], ".+"), hours % 12 + 12 * matches(parts["half"], "(?i)pm"), hours)
    days = np.where(matches(parts["before"], "-"), -days, days)  # "-1 days +18:00:00" is six hours before
    total = ((24 * days + hours) * 60 + minutes) * 60 + seconds
    return pa.array(np.round(1000 * total).astype(np.int64)).cast(pa.string())
