"""The table of ways in which people spell a date, a week, a month, a quarter or a year.

A spelling is written in the directives of `strftime`, with three more: `%q` is the quarter, `%h` the half
of the year, and `%n` the last two digits of the next year, as in 2018/19.
"""

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from taskwise.errors import TaskwiseError

MONTHS = pd.date_range("2024-01", periods=12, freq="MS").month_name().tolist()
WEEKDAYS = pd.date_range("2024-01-01", periods=7).day_name().tolist()
NO_DATE = np.datetime64("NaT", "us")

_MONTH_NUMBERS = {name[:3].lower(): number for number, name in enumerate(MONTHS, 1)}
_WEEKDAY = "|".join([*WEEKDAYS, "tues", "thurs?", *(name[:3] for name in WEEKDAYS)])
_PUNCTUATION = "[ ./,'’_年月日–-]"
_LIKELY_YEAR = r"(?:1[5-9]|2[01])\d\d"
_FIELDS = {
    "Y": r"\d{4}",
    "y": r"\d\d",
    "n": r"\d\d",
    "m": "1[0-2]|0?[1-9]",
    "b": "|".join([*MONTHS, "sept", *_MONTH_NUMBERS]),
    "d": r"3[01]|[12]\d|0?[1-9]",
    "j": r"[0-3]\d\d",
    "q": "0?[1-4]",
    "h": "[12]",
    "V": r"5[0-3]|[1-4]\d|0?[1-9]",
    "u": "[1-7]",
}
_UNITS = {"dju": "day", "V": "week", "mb": "month", "q": "quarter", "h": "half", "Yy": "year"}
_MONTHS_IN = {"month": 1, "quarter": 3, "half": 6, "year": 12}


@dataclass(frozen=True)
class Spelling:
    """An order of fields. Any punctuation may part them, and a year that comes last has two or four digits.

    >>> Spelling("Q%q %Y").dates(["Q3 1998", "q1-99", "1998"], 2000).astype("M8[D]")
    array(['1998-07-01', '1999-01-01',        'NaT'], dtype='datetime64[D]')

    Attributes:
        format: The directives. Those for the weekday's name and the time of day are ignored.
    """

    format: str

    @cached_property
    def _tokens(self) -> list[str]:
        """The directives, the words, and a space for each run of punctuation."""
        date = re.sub(r"%[aA]|T?%-?[HI].*", "", self.format)
        date = re.sub(r"%[-^]", "%", date).replace("%B", "%b").replace("%G", "%Y")
        return re.findall(r"%.|[a-zA-Z0-9]+| ", re.sub(f"{_PUNCTUATION}+", " ", date).strip())

    @cached_property
    def fields(self) -> str:
        """The letters of the directives, in order."""
        return "".join(token[1] for token in self._tokens if token[0] == "%")

    @property
    def unit(self) -> str:
        """The stretch of time that one cell stands for."""
        return next((unit for letters, unit in _UNITS.items() if set(letters) & set(self.fields)), "year")

    @cached_property
    def pattern(self) -> re.Pattern:
        """A regular expression with a named group for each field."""
        fields = self.fields
        if not fields or set(fields) - set(_FIELDS) or len(set(fields)) < len(fields):
            raise TaskwiseError(
                f"data.date_format={self.format} is not a date's format. Write it as %d/%m/%Y, with the "
                f"directives {', '.join(f'%{letter}' for letter in _FIELDS)}."
            )
        parts, tokens = [], self._tokens
        for before, token, after in zip([" ", *tokens], tokens, [*tokens[1:], " "], strict=False):
            if token == " ":
                parts.append(_PUNCTUATION + ("+" if _is_number(before) and _is_number(after) else "*"))
            elif token[0] == "%":
                parts.append(self._field(token[1], packed=_is_number(before) or _is_number(after)))
            else:
                parts.append(f"{_PUNCTUATION}*{'W(?:eek|k)?' if token == 'W' else token}{_PUNCTUATION}*")
        before, after = rf"(?:(?P<a>{_WEEKDAY})\.?,? +)?", rf"[.,日月]?(?: +\(?(?:{_WEEKDAY})\)?)?"
        return re.compile(before + "".join(parts) + after, re.IGNORECASE | re.ASCII)

    def fits(self, text: Sequence[str]) -> np.ndarray:
        """Which cells have this form. Unlike `dates`, it passes the 31st of February."""
        return np.array([self.pattern.fullmatch(cell) is not None for cell in text], bool)

    def _field(self, letter: str, packed: bool) -> str:
        """A field that is `packed` against another, as in 20180101, must keep its leading zero."""
        digits = _FIELDS[letter]
        year = _FIELDS["Y"] if self.unit == "day" and not packed else _LIKELY_YEAR
        if letter in "Yy" and not packed and self.fields[1:].endswith(letter) and self.fields != "mY":
            digits = rf"{year}|\d\d"
        elif letter == "Y":
            digits = year
        elif packed:
            digits = digits.replace("0?", "" if letter == "q" else "0")
        return f"(?P<{letter}>{digits})" + "(?:st|nd|rd|th)?" * (letter == "d")

    def dates(self, text: Sequence[str], near: int | None = None) -> np.ndarray:
        """The first day that each cell stands for, or NaT if it is not spelled in this way.

        Args:
            text: The cells, without any time of day.
            near: A year within half a century of those that have two digits, if one is known.
        """
        dates, fits = np.full(len(text), NO_DATE), self.fits(text)
        if not fits.any():
            return dates
        cells = list(filter(None, map(self.pattern.fullmatch, text)))
        found = {letter: np.array([_number(cell[letter]) for cell in cells]) for letter in self.fields}
        years = [cell.groupdict().get("Y") or cell.groupdict().get("y", "2000") for cell in cells]
        year, is_short = np.array(years, int), np.char.str_len(years) == 2
        if is_short.any():
            year[is_short] = with_century(year[is_short], near)
        if "V" in found:
            read = _parsed(year, found["V"], found.get("u", 1), "%G-%V-%u")
            is_real = (read + (4 - found.get("u", 1))).astype("M8[Y]").astype(
                int
            ) + 1970 == year  # its Thursday
        else:
            month = found.get("m", found.get("b", 3 * found.get("q", 1) + 6 * found.get("h", 1) - 8))
            read = _parsed(year, month, found.get("d", 1), "%Y-%m-%d") + (found.get("j", 1) - 1)
            is_real = read.astype("M8[Y]").astype(int) + 1970 == year
        dates[fits] = np.where(is_real & (found.get("n", year + 1) % 100 == (year + 1) % 100), read, NO_DATE)
        return dates

    def ends(self, dates: np.ndarray) -> np.ndarray | None:
        """Where the weeks, months or years that begin on these dates end. None if the cells are days."""
        if self.unit in _MONTHS_IN:
            return (dates.astype("M8[M]") + _MONTHS_IN[self.unit]).astype(dates.dtype)
        return dates + np.timedelta64(7, "D") if self.unit == "week" else None

    def as_written(self, text: Sequence[str]) -> str:
        """The exact format of the cells that have this spelling, with their punctuation and padding."""
        return format_of(list(filter(None, map(self.pattern.fullmatch, text))))


SPELLINGS = tuple(
    Spelling(format)
    for formats in (
        ("%Y-%m-%d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d/%m/%Y", "%m/%d/%Y", "%y-%m-%d", "%Y%m%d"),
        ("%Y-W%V-%u", "%Y-W%V", "W%V %Y"),
        ("%Y-%m", "%m/%Y", "%YM%m", "%Y %b", "%b %Y", "%y-%b"),
        ("%YQ%q", "Q%q %Y", "%qQ%Y", "%yQ%q", "%YH%h", "%YS%h", "H%h %Y", "%Y/%n"),
    )
    for format in formats
)
"""The spellings that are recognised without `data.date_format`."""


def with_century(years: np.ndarray, near: int | None) -> np.ndarray:
    """Years of two digits as the years within half a century of `near`.

    Without `near`, they are taken to be the shortest run of years that has these endings, in the latest
    century in which the run has begun by next year and is over within forty.

    >>> with_century(np.array([68, 99, 3]), None).tolist()
    [1968, 1999, 2003]
    """
    if near is None:
        short = np.unique(years)
        gaps = np.diff(short, prepend=short[-1] - 100)
        latest = datetime.date.today().year + min(1, gaps.max() - 60)
        first = latest - (latest - short[gaps.argmax()]) % 100
    else:
        first = near - 50
    return first + (years - first) % 100


def format_of(cells: Sequence[re.Match]) -> str:
    """The last matched cell with a directive in place of each named group. The others show the padding."""
    example = cells[-1]
    format = example.string
    for letter in sorted(filter(example.group, example.groupdict()), key=example.start, reverse=True):
        cell, lengths = example[letter], {len(other[letter] or "") for other in cells}
        if letter in "Yy":
            directive = "Y" if len(cell) == 4 else "y"
        elif letter in "ab":
            directive = "^" * cell.isupper() + (letter.upper() if max(lengths) > 4 else letter)
        else:
            directive = "-" * (letter in "mdVHI" and 1 in lengths) + letter
        format = f"{format[: example.start(letter)]}%{directive}{format[example.end(letter) :]}"
    return re.sub("(?<=%-d)(st|nd|rd|th)|(?<=%d)(st|nd|rd|th)", "", format)


def written(time: pd.Timestamp, format: str) -> str:
    """The time in that format. Unlike `strftime`, this is the same in every locale and on every system."""
    year = time.isocalendar().year if "V" in format else time.year
    zone = time.strftime("%z")
    fields = {
        "Y": f"{year:04}",
        "y": f"{year % 100:02}",
        "n": f"{(year + 1) % 100:02}",
        "q": str(time.quarter),
        "h": str((time.quarter + 1) // 2),
        "B": MONTHS[time.month - 1],
        "b": MONTHS[time.month - 1][:3],
        "A": WEEKDAYS[time.weekday()],
        "a": WEEKDAYS[time.weekday()][:3],
        "p": "AM" if time.hour < 12 else "PM",
        ":z": f"{zone[:3]}:{zone[3:]}",
    }

    def field(directive: re.Match) -> str:
        flag, letter = directive.groups()
        text = fields.get(letter) or time.strftime(f"%{letter}")
        return text.upper() if flag == "^" else str(int(text)) if flag == "-" else text

    return re.sub(r"%([-^]?)(:?.)", field, format)


def _is_number(token: str) -> bool:
    return token[0] == "%" and token != "%b"


def _number(field: str) -> int:
    return int(field) if field.isdecimal() else _MONTH_NUMBERS[field[:3].lower()]


def _parsed(year: np.ndarray, second: np.ndarray | int, third: np.ndarray | int, format: str) -> np.ndarray:
    cells = ["{:04}-{}-{}".format(*fields) for fields in np.broadcast(year, second, third)]
    return pd.to_datetime(cells, format=format, errors="coerce").to_numpy("M8[D]")
