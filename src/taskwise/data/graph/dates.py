"""Reading a column of dates in a graph, from ISO 8601 or from the spelling that training had."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from taskwise.data.extrapolation import FURTHEST
from taskwise.data.graph.names import tidied
from taskwise.data.graph.nodes import DOUBLE, INT64, Nodes, Value
from taskwise.data.tables.calendar import Calendar, from_days
from taskwise.data.tables.cells import MISSING

_DATE, _TIME = r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])", r"([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?"
_OFFSET = r"(Z|[+-]\d\d:\d\d)"
_MOST_LISTED = 100_000
_FURTHEST_DAY = 100_000.0  # pandas 2 counts no further from 1970
_SECONDS = 86_400.0


@dataclass(frozen=True)
class Dates:
    """Turns strings into days since 1970. An empty cell gives NaN, and one that cannot be read gives ∞.

    ISO 8601 is parsed. Training's own spelling is looked up in a list of the calendar's times or, if it has
    no period, of whole days.

    Attributes:
        column: The graph's input.
        calendar: What training learned of that column.
        start: With `end`, the stretch of time that is listed.
        regular_only: Whether a time that is not a listed one of the calendar's period cannot be read.
    """

    column: str
    calendar: Calendar
    start: float
    end: float
    regular_only: bool = False

    @classmethod
    def around_training(cls, column: str, calendar: Calendar) -> Self:
        """List the times that are near enough to those of training to get an answer."""
        middle, last = calendar.middle or 0.0, calendar.last or 0.0
        reach = (1 + 2 * FURTHEST) * (last - middle)
        return cls(column, calendar, max(middle - reach, -_FURTHEST_DAY), min(middle + reach, _FURTHEST_DAY))

    @property
    def about(self) -> str:
        """What the column holds."""
        if self.regular_only and self.calendar.period is not None:
            first, last = self._spelled(self._listed[[0, -1]])
            return f"a {self.calendar.period.name} of the calendar, from {first} to {last}"
        return "a date such as 2024-01-31, or a time such as 2024-01-31T14:30; empty if missing"

    def clock(self, nodes: Nodes) -> Value:
        """Give what `Calendar.clock` does."""
        times, (changes, leads) = self.times(nodes), self.calendar.clock_offsets()
        return times + _lead(times, changes - np.maximum(leads[:-1], leads[1:]), leads)

    def times(self, nodes: Nodes) -> Value:
        """Give the values of `Calendar.times`."""
        cells = tidied(nodes.strings(self.column, self.about))
        spellings = self._spelled(self._listed)
        if self.calendar.is_coded:
            spellings += [f"{spelling}.0" for spelling in spellings]
        elif self.calendar.zones:
            spellings += [spelling.replace(" ", "T") for spelling in spellings]
        # A year of two digits stands for the one that is nearest to training.
        times = np.resize(self._listed, len(spellings))
        furthest_first = np.argsort(-np.abs(times - (self.start + self.end) / 2)).tolist()
        table = {spellings[n]: n for n in furthest_first if not re.fullmatch(self._iso, spellings[n])}
        found = cells.look_up(list(table), list(table.values()))
        read = found.apply("Less", 0).choose(self._on_calendar(self._parsed(cells)), found.pick(times))
        return cells.matches(f"(?i){'|'.join(map(re.escape, filter(str.isascii, MISSING)))}").choose(
            math.nan, read
        )

    @cached_property
    def _listed(self) -> np.ndarray:
        if (period := self.calendar.period) is None:
            return self._days
        start = max(self.start, self.end - _MOST_LISTED * period.days) - period.days
        return self.calendar.after(start, max(1, int(self.calendar.steps(start, self.end)[0])))

    @property
    def _days(self) -> np.ndarray:
        return np.arange(math.floor(self.start), math.ceil(self.end) + 1.0)[-_MOST_LISTED:]

    @property
    def _takes_offsets(self) -> bool:
        period = self.calendar.period
        return bool(self.calendar.zones) and (period is None or period.days < 1)

    @property
    def _iso(self) -> str:
        """The pattern of the strings that are parsed."""
        return f"{_DATE}([T ]{_TIME}{f'{_OFFSET}?' * self._takes_offsets})?"

    def _spelled(self, times: np.ndarray) -> list[str]:
        return self.calendar.cells(times).astype(str).tolist()

    def _parsed(self, cells: Value) -> Value:
        is_valid = cells.matches(self._iso)
        cells = is_valid.choose(cells, "1970-01-01")
        start, after_space = cells.split(" ")
        date, after_t = start.split("T")
        time, east = after_space.followed_by(after_t).split("Z")[0].split("+")
        time, west = time.split("-")
        year, month, day = map(_number, date.split("-", 3))
        days = _month_start(year, month) + day - 1.0
        exists = days.apply("Less", _month_start(year, month + 1.0))
        times = days + _in_days(time)
        if self._takes_offsets:
            in_utc = times - _in_days(east) + _in_days(west)
            local = times - _lead(times, *self.calendar.clock_offsets())
            times = cells.matches(f".*:.*{_OFFSET}").choose(in_utc, local)
        return is_valid.apply("And", exists).choose(times, math.inf)

    def _on_calendar(self, times: Value) -> Value:
        """Move each time to the regular one that it stands for, as a month's last day may for its first."""
        if (period := self.calendar.period) is None:
            return times
        given = meant = self._listed
        if period.days >= 1:
            read = self.calendar.times(pd.Series(from_days(self._days)))
            stands = np.isin(read.values, self._listed)
            given, meant = np.append(given, self._days[stands]), np.append(meant, read.values[stands])
        seconds, first = np.unique(np.round(given * _SECONDS).astype(int), return_index=True)
        found = (
            (times.apply("Min", 1e7) * _SECONDS)
            .apply("Round")
            .apply("Cast", to=INT64)
            .apply(
                "LabelEncoder", keys_int64s=seconds.tolist(), values_int64s=first.tolist(), default_int64=-1
            )
        )
        return found.apply("Less", 0).choose(math.inf if self.regular_only else times, found.pick(meant))


def _number(digits: Value) -> Value:
    return digits.nodes.apply("StringConcat", "0", digits).apply("Cast", to=DOUBLE)


def _in_days(time: Value) -> Value:
    hours, minutes, seconds = map(_number, time.split(":", 3))
    return (hours * 3600.0 + minutes * 60.0 + seconds) / _SECONDS


def _month_start(year: Value, month: Value) -> Value:
    """Count the days from 1970 to a month's first. Years begin in March here, so leap days come last."""
    months = year * 12.0 + month - 3.0
    year = months // 12.0
    in_year = ((months - year * 12.0) * 153.0 + 2.0) // 5.0
    return year * 365.0 + year // 4.0 - year // 100.0 + year // 400.0 + in_year - 719_468.0


def _lead(times: Value, changes: np.ndarray, leads: np.ndarray) -> Value | float:
    """Find the lead that holds at each time, given the times at which it changes."""
    if not len(changes):
        return float(leads[0])
    passed = times.apply("Unsqueeze", [1]).apply("GreaterOrEqual", changes - 0.5 / _SECONDS)
    return passed.apply("Cast", to=INT64).apply("ReduceSum", [1], keepdims=0).pick(leads)
