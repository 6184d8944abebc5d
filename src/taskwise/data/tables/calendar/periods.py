"""The regular times of a column, such as every working day or the last day of each quarter.

Each period numbers its times consecutively, so that counting periods is subtraction. All times here are
readings of the local clock, as `datetime64`.
"""

from abc import ABC, abstractmethod
from typing import Literal, Self, final

import numpy as np
import pandas as pd
from pydantic import BaseModel

from taskwise.data.tables.calendar.spellings import WEEKDAYS

HOUR, DAY, WEEK = 3600, 86_400, 604_800
_SECOND = np.timedelta64(1, "s")
_MONDAY = np.datetime64("1970-01-05", "s")
_REGULAR = 0.95
"""A column has a period if this share of its rows lie on it. A few strays are kept at their own times."""

MonthDay = int | Literal["last", "first working", "last working"]
_EDGES: tuple[MonthDay, ...] = (1, "last", "first working", "last working")


class Period(BaseModel, ABC, frozen=True):
    """An endless series of regular times."""

    @property
    @abstractmethod
    def name(self) -> str:
        """What one step is called, such as `working day` or `15 minutes`."""

    @property
    @abstractmethod
    def days(self) -> float:
        """The usual length of one step."""

    @abstractmethod
    def number(self, times: np.ndarray) -> np.ndarray:
        """The number of the last regular time that is not later than each of these."""

    @abstractmethod
    def time(self, numbers: np.ndarray) -> np.ndarray:
        """The regular times that have these numbers."""

    @property
    def is_of_dates(self) -> bool:
        """Whether every regular time is a midnight."""
        times = self.time(np.arange(2))
        return self.days >= 1 and bool((times == times.astype("M8[D]")).all())

    def meant(self, times: np.ndarray, ends: np.ndarray | None = None) -> np.ndarray:
        """The regular time that each of these stands for, or NaT for one that is off the calendar.

        Args:
            times: The times, of which none is missing.
            ends: If the cells name stretches of time, such as quarters, where each of them ends. A stretch
                stands for the only regular time within it, and so does a date without a time of day.
        """
        times = _rounded(times)
        if ends is not None:
            return self._only_between(times, _rounded(ends))
        is_regular = self.time(self.number(times)) == times
        whole_days = np.where(times == times.astype("M8[D]"), times + DAY * _SECOND, times)
        return np.where(is_regular, times, self._only_between(times, whole_days))

    def _only_between(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        before, last = self.number(starts - _SECOND), self.number(ends - _SECOND)
        return np.where(last == before + 1, self.time(last), np.datetime64("NaT", "s"))


@final
class Fixed(Period, frozen=True):
    """Steps of a fixed length, which may skip some days of the week and some hours of the day.

    Attributes:
        seconds: The length of a step.
        phase: The seconds from the start of the first Monday of 1970 to the first regular time after it.
        closed_days: The weekdays that are skipped, where Monday is 0.
        closed_hours: The hours of the day that are skipped.
    """

    type: Literal["fixed"] = "fixed"
    seconds: int
    phase: int = 0
    closed_days: list[int] = []
    closed_hours: list[int] = []

    @classmethod
    def of(cls, times: np.ndarray, follows: np.ndarray) -> Self | None:
        """The period whose step is the commonest gap. The arguments are as for `_in_sequence`'s results."""
        elapsed = (times - _MONDAY).astype(int)
        gaps = np.diff(elapsed)[follows]
        step = _commonest(gaps)
        if (gaps == step).mean() < 0.5 and step % WEEK:  # any dates lie a whole number of days apart
            return None
        phase = _commonest(elapsed % step)
        if DAY % step:
            return cls(seconds=step, phase=phase)
        days, hours = elapsed // DAY, elapsed // HOUR
        closed_hours = _never_seen(hours, 24) if step < DAY else []
        skipped = set(closed_hours) & set((np.arange(phase, DAY, step) // HOUR).tolist())
        return cls(seconds=step, phase=phase, closed_days=_never_seen(days, 7), closed_hours=sorted(skipped))

    @property
    def name(self) -> str:
        if self.seconds == DAY and self.closed_days == [5, 6]:
            return "working day"
        units = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": 60, "second": 1}
        unit = next(unit for unit, length in units.items() if self.seconds % length == 0)
        days = [f"{WEEKDAYS[day]}s" for day in self.closed_days]
        closed = ", ".join([*days, *["some hours of the day"] * bool(self.closed_hours)])
        return _counted(self.seconds // units[unit], unit) + f" except {closed}" * bool(closed)

    @property
    def days(self) -> float:
        return self.seconds / DAY

    @property
    def _cycle(self) -> tuple[int, np.ndarray]:
        """The seconds after which the pattern repeats, and the regular times within one such cycle."""
        length = WEEK if self.closed_days or self.closed_hours else self.seconds
        slots = np.arange(self.phase, length, self.seconds)
        closed = np.isin(slots // DAY, self.closed_days) | np.isin(slots % DAY // HOUR, self.closed_hours)
        return length, slots[~closed]

    def number(self, times: np.ndarray) -> np.ndarray:
        length, slots = self._cycle
        cycles, within = np.divmod((_rounded(times) - _MONDAY).astype(int), length)
        return cycles * len(slots) + np.searchsorted(slots, within, "right") - 1

    def time(self, numbers: np.ndarray) -> np.ndarray:
        length, slots = self._cycle
        cycles, within = np.divmod(numbers, len(slots))
        return _MONDAY + (cycles * length + slots[within]) * _SECOND


@final
class Monthly(Period, frozen=True):
    """Steps of whole months. A period's first and last day stand for it, whichever training used.

    Attributes:
        months: How many months a step is.
        phase: The months from January 1970 to the first month that has a regular time.
        day: The day of the month.
        seconds: The time of day.
    """

    type: Literal["monthly"] = "monthly"
    months: int = 1
    phase: int = 0
    day: MonthDay = 1
    seconds: int = 0

    @classmethod
    def of(cls, times: np.ndarray, follows: np.ndarray) -> Self | None:
        """The period whose step is the commonest gap. The arguments are as for `_in_sequence`'s results."""
        months, dates = times.astype("M8[M]"), times.astype("M8[D]")
        gaps = np.diff(months.astype(int))[follows]
        if (gaps > 0).mean() < _REGULAR:
            return None
        step = _commonest(gaps[gaps > 0])
        step = step if (gaps % step == 0).mean() >= _REGULAR else 1
        usual = _commonest((dates - months).astype(int)) + 1
        day = max((*_EDGES[:2], usual, *_EDGES[2:]), key=lambda day: (_day_of(months, day) == dates).sum())
        phase = _commonest(months.astype(int)[_day_of(months, day) == dates] % step)
        return cls(months=step, phase=phase, day=day, seconds=_commonest((times - dates).astype(int)))

    @property
    def name(self) -> str:
        return "quarter" if self.months == 3 else _counted(*self._in_years_or_months)

    @property
    def _in_years_or_months(self) -> tuple[int, str]:
        return (self.months, "month") if self.months % 12 else (self.months // 12, "year")

    @property
    def days(self) -> float:
        return self.months * 365.25 / 12

    def number(self, times: np.ndarray) -> np.ndarray:
        numbers = (times.astype("M8[M]").astype(int) - self.phase) // self.months
        return numbers - (self.time(numbers) > _rounded(times))

    def time(self, numbers: np.ndarray) -> np.ndarray:
        return (
            _day_of((numbers * self.months + self.phase).astype("M8[M]"), self.day) + self.seconds * _SECOND
        )

    def meant(self, times: np.ndarray, ends: np.ndarray | None = None) -> np.ndarray:
        exact = super().meant(times, ends)
        if ends is not None:
            return exact
        months, dates = times.astype("M8[M]"), times.astype("M8[D]")
        is_first, is_last = (
            (_day_of(months, day) == dates) | (_day_of(months, working) == dates)
            for day, working in zip(_EDGES[:2], _EDGES[2:], strict=True)
        )
        # A quarter that is dated by its last day began two months before that date's month.
        lead = self.months - 1 if self.day in ("last", "last working") else 0
        numbers, within = np.divmod(months.astype(int) - self.phase + lead, self.months)
        is_edge = (is_first & np.isin(within, [0, lead])) | (
            is_last & np.isin(within, [self.months - 1, lead])
        )
        return np.where(np.isnat(exact) & is_edge, self.time(numbers), exact)


def period_of(times: np.ndarray, tasks: np.ndarray) -> Fixed | Monthly | None:
    """The period of these tasks' times, of which none is missing. It is None if they are irregular."""
    ordered, follows = _in_sequence(times, tasks)
    if len(np.unique(ordered)) < 3 or not follows.any():
        return None
    if len(ordered) < _REGULAR * len(pd.DataFrame({"task": tasks, "time": times}).drop_duplicates()):
        return None  # the times lie less than a second apart
    for kind in (Monthly, Fixed):
        period = kind.of(ordered, follows)
        if period is not None and 1 - np.isnat(period.meant(ordered)).mean() >= _REGULAR:
            return period
    return None


def density(dates: np.ndarray) -> tuple[float, bool]:
    """The share of the days, weeks or months in their range that these dates fill, and if they are months.

    The unit is the longest of which all the dates' distances are multiples.
    """
    dates = np.unique(dates.astype("M8[D]"))
    months = dates.astype("M8[M]")
    monthly = len(np.unique(dates - months)) == 1 or bool((dates == _day_of(months, "last")).all())
    places = (months if monthly else dates).astype(int)
    step = next(step for step in ((12, 3, 1) if monthly else (7, 1)) if not (np.diff(places) % step).any())
    return len(places) / (np.ptp(places) / step + 1), monthly


def _in_sequence(times: np.ndarray, tasks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each task's distinct times in order, and for each but the first whether it follows one of its task."""
    rows = pd.DataFrame({"task": tasks, "time": _rounded(times)}).drop_duplicates()
    rows = rows.sort_values(["task", "time"])
    return rows["time"].to_numpy("M8[s]"), np.diff(rows["task"]) == 0


def _rounded(times: np.ndarray) -> np.ndarray:
    """To the second, since a spreadsheet's ten o'clock may be 09:59:59.999."""
    return (times + np.timedelta64(500, "ms")).astype("M8[s]")


def _commonest(values: np.ndarray) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])


def _never_seen(numbers: np.ndarray, cycle: int) -> list[int]:
    """The places in a cycle that these days or hours never take, although they pass each at least twice."""
    first, last = numbers.min(), numbers.max()
    unseen = np.setdiff1d(np.arange(cycle), numbers % cycle)
    return unseen[(last - unseen) // cycle - (first - unseen) // cycle >= 2].tolist()


def _day_of(months: np.ndarray, day: MonthDay) -> np.ndarray:
    """That day of each month, or the last day of a month that is too short for it."""
    first, last = months.astype("M8[D]"), (months + 1).astype("M8[D]") - 1
    if day == "first working":
        return np.busday_offset(first, 0, "forward")
    if day == "last working":
        return np.busday_offset(last, 0, "backward")
    return last if day == "last" else np.minimum(first + (int(day) - 1), last)


def _counted(count: int, unit: str) -> str:
    return unit if count == 1 else f"{count} {unit}s"
