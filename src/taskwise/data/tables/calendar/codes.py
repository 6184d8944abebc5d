"""Numbers that stand for times: codes such as 201801, a spreadsheet's serial dates, and Unix times."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from taskwise.data.tables.calendar.periods import DAY, Fixed, Monthly, density, period_of
from taskwise.data.tables.calendar.spellings import Spelling

NUMBER = "number"
"""The `data.date_format` that keeps an order column of numbers from being read as dates."""

PLAIN_CODES = ("%Y%m%d", "%Y%m", "%m.%Y", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S")
"""The codes that few other numbers fit."""

NATURAL_CODES = {"week": "%Y%V", "quarter": "%Y%q", "year": "%Y"}
"""By the name of a calendar's period, the code that a later file's numbers are first tried in."""

_WEAK_CODES = ("%Y%V", "%Y%q", "%Y.%m", "%Y.%q")  # plain numbers fit these too often to prove them alone
_DATE_WORDS = r"date|datum|fecha|stamp|epoch|unix|day|week|month|quarter|period|\b(ds|dt|ts|when)\b"


class Count(NamedTuple):
    """Times that are written as the number of units since an origin.

    Attributes:
        origin: The time that is 0.
        seconds: The length of the unit.
        least: With `most`, the range of the numbers that are recognised without `data.date_format`.
    """

    origin: np.datetime64
    seconds: float
    least: float
    most: float

    def times(self, numbers: np.ndarray) -> np.ndarray:
        """The times of these numbers. A fraction of a day is rounded to the second."""
        seconds = np.round(numbers * self.seconds, 0 if self.seconds == DAY else 6)
        return self.origin + np.round(seconds.clip(-2e11, 2e11) * 1e6).astype("m8[us]")

    def numbers(self, times: np.ndarray) -> np.ndarray:
        """The inverse of `times`."""
        return (times - self.origin) / np.timedelta64(round(1e6 * self.seconds), "us")


COUNTS = {
    "serial": Count(np.datetime64("1899-12-30"), DAY, 15_000, 75_000),
    "unix": Count(np.datetime64("1970-01-01"), 1, 3e8, 4e9),
    "unix_ms": Count(np.datetime64("1970-01-01"), 1e-3, 3e11, 4e12),
}


def decoded(numbers: np.ndarray, format: str) -> np.ndarray:
    """The times that these numbers stand for in that format, with NaT for each that does not fit it."""
    if format in COUNTS:
        return COUNTS[format].times(numbers)
    numbers = numbers.clip(-1, 1e15)
    date, has_clock, clock = format.partition("%H")
    places = 2 * (1 + clock.count("%")) if has_clock else 0
    decimals = {".%q": 1, ".%m": 2, ".%Y": 4}.get(date[-3:], 0)
    codes, clocks = np.divmod(numbers, 10**places) if places else (numbers, np.zeros(len(numbers)))
    width = len(re.sub("%[mdVy]", "00", date.replace("%Y", "0000")).replace("%q", "0").replace("%j", "000"))
    dates = Spelling(date).dates([f"{code:0{width}.{decimals}f}" for code in codes])
    hours, rest = np.divmod((clocks * 10 ** (6 - places)).astype(int), 10_000)
    minutes, seconds = np.divmod(rest, 100)
    fits = (np.round(numbers, decimals) == numbers) & (hours <= 24) & (minutes < 60) & (seconds < 60)
    return np.where(
        fits, dates + (3600 * hours + 60 * minutes + seconds).astype("m8[s]"), np.datetime64("NaT")
    )


def fitting(cells: pd.Series, formats: Iterable[str | None]) -> Iterator[str]:
    """Those of the formats that nearly all of the distinct numbers fit. The few others are mistakes."""
    numbers = _distinct(cells)
    numbers = numbers[:: len(numbers) // 200 + 1]
    for format in filter(None, formats):
        if format in COUNTS:
            fits = (numbers >= COUNTS[format].least) & (numbers <= COUNTS[format].most)
        else:
            fits = ~np.isnat(decoded(numbers, format)) if "%" in format else np.zeros(len(numbers), bool)
        if fits.sum() >= 0.9 * len(numbers):
            yield format


def evident_format(cells: pd.Series, told: str | None) -> str | None:
    """The format of an order column's numbers, if the user has `told` it or they can be nothing but times.

    A counter or an odometer can fit a format by chance. But it does not jump from 201852 to 201901 or skip
    the weekends, and its header does not speak of dates.
    """
    numbers, header = _distinct(cells), str(cells.name).casefold().replace("_", " ")
    if told == NUMBER or not len(numbers):
        return None
    if told in COUNTS or next(fitting(cells, [told]), None):
        return told
    is_named = bool(re.search(_DATE_WORDS, header))
    by_header = ["%Y%V"] * ("week" in header) + ["%Y%q", "%Y0%q"] * ("quarter" in header)
    for format in fitting(cells, [*by_header, "%Y0%q", *PLAIN_CODES, *_WEAK_CODES, *COUNTS]):
        times = decoded(numbers, format)
        times = times[~np.isnat(times)]
        if format in COUNTS:
            is_evident = is_named or (format != "serial" and "time" in header) or _follow_the_calendar(times)
        elif format in PLAIN_CODES:
            is_evident = is_named or len(times) > 5 or "%d" in format
        else:
            turns_year = len(np.unique(times.astype("M8[Y]"))) > 1 and len(times) > 5
            is_evident = format in by_header or (turns_year and density(times)[0] > 0.8)
        if is_evident:
            return format
    return None


def _follow_the_calendar(times: np.ndarray) -> bool:
    """Whether these times are working days, or the first or last days of months."""
    period = period_of(times, np.zeros(len(times)))
    if isinstance(period, Fixed):
        return period.closed_days == [5, 6] and len(times) > 20
    return isinstance(period, Monthly) and period.day in (1, "last") and len(times) > 4


def _distinct(cells: pd.Series) -> np.ndarray:
    return np.unique(cells.dropna().to_numpy(float))
