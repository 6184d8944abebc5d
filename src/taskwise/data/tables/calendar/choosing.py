"""Choosing one spelling for all the dates of a column. What the cells leave open is an error."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd

from taskwise.data.tables.calendar.periods import density
from taskwise.data.tables.calendar.spellings import NO_DATE, SPELLINGS, Spelling
from taskwise.errors import TaskwiseError

_DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST = "dmY", "mdY", "ymd"
_WITHOUT_YEAR = {"bY": Spelling("%b %d"), "yb": Spelling("%d %b")}
_DENSER = 3
"""Of two readings that put the year in different places, one wins if it is this many times as dense."""

Readings = dict[Spelling, np.ndarray]
Where = Callable[[np.ndarray], str]
"""From a mask over the distinct dates to the start of a message that names the first of those cells."""


@dataclass(frozen=True)
class Hints:
    """What the settings and the rest of a table say about its dates.

    Attributes:
        day_first: Whether dates such as 01/02/2024 give the day first.
        told_day_first: `data.day_first`. Either value rules out that 24/01/05 begins with the year.
        format: `data.date_format`, which is preferred in each column that it fits.
        zone: `data.zone`, the zone of the local clock.
        irregular: `data.irregular`, which has times taken as they stand.
    """

    day_first: bool | None = None
    told_day_first: bool | None = None
    format: str | None = None
    zone: str | None = None
    irregular: bool = False


@dataclass(frozen=True)
class Known:
    """What training learned that helps to read a later column.

    Attributes:
        format: The training column's exact format.
        year: The year in the middle of its range.
        last: Its last date.
    """

    format: str | None = None
    year: int | None = None
    last: np.ndarray | None = None


def read_dates(text: list[str], where: Where, hints: Hints, known: Known) -> tuple[np.ndarray, Spelling]:
    """The first day that each of these distinct cells stands for, and the spelling that they have.

    Cells that can be read in one way only, such as 2024-01-31 and 31 Jan 2024, may be mixed with the others.
    """
    preferred = [Spelling(format) for format in (hints.format, known.format) if format and "%" in format]
    spellings = (*SPELLINGS, *preferred)
    readings = {
        spelling: spelling.dates(text, known.year) for spelling in spellings if spelling.fits(text[:1])[0]
    }
    fitting = _fitting(readings, np.ones(len(text), bool))
    if hints.format and "%" in hints.format and preferred[0] in fitting:
        if (preferred[0].fields[:2], hints.told_day_first) in (("md", True), ("dm", False)):
            raise TaskwiseError(
                f"data.date_format={hints.format} and data.day_first contradict each other. One of them "
                "may be the run's own, so set both."
            )
        return readings[preferred[0]], preferred[0]
    if fitting:
        spelling = _chosen(fitting, text, where, hints, known)
        return readings[spelling], spelling
    return _read_mixed(text, {each: each.dates(text, known.year) for each in spellings}, where, hints, known)


def _read_mixed(
    text: list[str], readings: Readings, where: Where, hints: Hints, known: Known
) -> tuple[np.ndarray, Spelling]:
    """As `read_dates`, where no spelling fits all. The cells that are open to doubt must still share one."""
    dates, has_century = (
        np.full(len(text), NO_DATE),
        np.array([bool(re.search(r"\d{4}", cell)) for cell in text]),
    )
    plain = [
        spelling for spelling in SPELLINGS if spelling.fields in ("Ymd", "dbY", "bdY", "Ybd", "Ym", "bY")
    ]
    for spelling in plain:
        dates = np.where(np.isnat(dates) & has_century, readings[spelling], dates)
    if not (rest := np.isnat(dates)).any():
        return dates, max(plain, key=lambda spelling: np.sum(~np.isnat(readings[spelling])))
    if not (fitting := _fitting(readings, rest)):
        raise _unreadable(readings, rest, where)

    def where_in_rest(bad: np.ndarray) -> str:
        return where(np.isin(np.arange(len(text)), np.flatnonzero(rest)[bad]))

    spelling = _chosen(fitting, list(compress(text, rest)), where_in_rest, hints, known)
    if spelling.fields in (_DAY_FIRST, _MONTH_FIRST):
        _require_unswapped(dates[~rest], fitting[spelling], where(~rest))
    return np.where(rest, readings[spelling], dates), spelling


def lack_year(spelling: Spelling, text: list[str], dates: np.ndarray) -> bool:
    """Whether cells such as Jan-23 make more sense as days without a year than as these months."""
    if (
        spelling.fields not in _WITHOUT_YEAR
        or np.isnat(days := _WITHOUT_YEAR[spelling.fields].dates(text)).any()
    ):
        return False
    share, monthly = density(days)
    return not monthly and share > 0.9 * density(dates)[0]


def _fitting(readings: Readings, cells: np.ndarray) -> Readings:
    return {
        spelling: dates[cells] for spelling, dates in readings.items() if not np.isnat(dates[cells]).any()
    }


def _chosen(fitting: Readings, text: list[str], where: Where, hints: Hints, known: Known) -> Spelling:
    """One of the spellings that fit every cell."""
    layouts = {spelling: _layout(spelling.as_written(text)) for spelling in fitting}
    as_trained = [spelling for spelling in fitting if layouts[spelling] == _layout(known.format or "")]
    kept = _plausible(fitting, hints, known)
    if as_trained:  # it yields only to several dates that make far more sense in another order, as an error
        kept = as_trained if len(text) < 3 or set(as_trained) & set(kept) else as_trained + kept
    fitting = {spelling: fitting[spelling] for spelling in kept}
    orders = {spelling: spelling.fields.replace("my", "mY").replace("dy", "dY") for spelling in fitting}
    if hints.day_first is not None and {_DAY_FIRST, _MONTH_FIRST} <= set(orders.values()):
        ruled_out = _MONTH_FIRST if hints.day_first else _DAY_FIRST
        fitting = {spelling: dates for spelling, dates in fitting.items() if orders[spelling] != ruled_out}
    (spelling, dates), *others = fitting.items()
    for _, other_dates in others:
        if (differ := dates != other_dates).any():
            cell = differ.argmax()
            both = f"{dates[cell].astype('M8[D]')} or {other_dates[cell].astype('M8[D]')}"
            if {orders[each] for each in fitting} == {_DAY_FIRST, _MONTH_FIRST}:
                cause = f"could give the day or the month first: {both}"
                setting = "data.day_first=true or false"
            else:
                cause = f"could be {both}"
                formats = dict.fromkeys(f"data.date_format='{each.as_written(text)}'" for each in fitting)
                setting = " or ".join(formats)
            raise TaskwiseError(
                f"{where(differ)}, which {cause}. Write dates as 2024-01-31, or say which with "
                f"--set {setting}."
            )
    if not as_trained and lack_year(spelling, text, dates):
        raise TaskwiseError(
            f"{where(np.ones(len(text), bool))}, which could be a day without its year or the month "
            f"{dates[0].astype('M8[M]')}. Write dates as 2024-01-31, or if these are months, say so with "
            f"--set data.date_format='{spelling.as_written(text)}'."
        )
    return spelling


def _layout(format: str) -> str:
    """A date's format without what two files of one make may differ in, or `Hints.day_first` decides."""
    date = format.replace("%-", "%").split("%H")[0].split("%I")[0].rstrip(" T,")
    return (date[:2] + date[2:].replace("%y", "%Y")).replace("%d", "%m")


def _plausible(fitting: Readings, hints: Hints, known: Known) -> list[Spelling]:
    """Leave out readings that scatter the dates, as 31/01/24 and 01/02/24 do if they begin with the year.

    This never decides between the day and the month, whose two readings can both be dense.
    """
    last = [] if known.last is None else [known.last]
    shares = {
        spelling: density(np.append(dates, np.array(last, dates.dtype)))[0]
        for spelling, dates in fitting.items()
    }
    year_last = [spelling for spelling in fitting if spelling.fields in (_DAY_FIRST, _MONTH_FIRST)]
    shares |= {spelling: max(shares[each] for each in year_last) for spelling in year_last}
    kept = [spelling for spelling in fitting if _DENSER * shares[spelling] > max(shares.values())]
    if hints.told_day_first is not None and set(kept) & set(year_last):
        kept = [spelling for spelling in kept if spelling.fields != _YEAR_FIRST]
    return kept


def _unreadable(readings: Readings, cells: np.ndarray, where: Where) -> TaskwiseError:
    """The error for a column that no spelling fits. It names a cell that the commonest one does not."""
    usual = max(readings.values(), key=lambda dates: np.sum(~np.isnat(dates[cells])))
    bad = cells & np.isnat(usual)
    if (no_dates := bad & np.isnat(np.array(list(readings.values()))).all(0)).any():
        return TaskwiseError(
            f"{where(no_dates)}, where a date belongs. Write it as 2024-01-31, 2024-01 or 2024 Q1, or give "
            "the column's format, as in --set data.date_format=%d%m%Y."
        )
    return TaskwiseError(
        f"{where(bad)}, but its other dates are written in another order or form. Use one order for all."
    )


def _require_unswapped(plain: np.ndarray, others: np.ndarray, cell: str) -> None:
    """A spreadsheet that expects the other order converts the dates up to the 12th, wrongly, and no more."""
    converted, left = pd.DatetimeIndex(plain), pd.DatetimeIndex(others)
    if converted.day.max() <= 12 < left.day.min() and len(converted[converted.day != converted.month]) > 2:
        raise TaskwiseError(
            f"{cell}, and every date after the 12th of a month is written in another way. A spreadsheet does "
            "that when it swaps day and month. Export the dates again, all as 2024-01-31."
        )
