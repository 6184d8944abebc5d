"""The one owner of a column of times."""

import functools
import re
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from taskwise.data.tables.calendar import zones
from taskwise.data.tables.calendar.choosing import Hints, Known
from taskwise.data.tables.calendar.codes import COUNTS, NATURAL_CODES, PLAIN_CODES, evident_format, fitting
from taskwise.data.tables.calendar.periods import DAY, HOUR, Fixed, Monthly, period_of
from taskwise.data.tables.calendar.spellings import MONTHS, written
from taskwise.data.tables.calendar.stamps import (
    NO_OFFSET,
    WEEK_RANGES,
    Stamps,
    coded_stamps,
    is_typed_time,
    text_stamps,
    typed_stamps,
)
from taskwise.data.tables.messages import where
from taskwise.errors import TaskwiseError

_EPOCH = np.datetime64("1970-01-01")
_NO_HINTS = Hints()
_CENTURY = 36_525


def in_days(times: np.ndarray) -> np.ndarray:
    """Times as days since 1970, with NaN for NaT."""
    return (times - _EPOCH) / np.timedelta64(1, "D")


def from_days(days: np.ndarray | float) -> np.ndarray:
    """The inverse of `in_days`, to the microsecond."""
    return _EPOCH + np.round(np.asarray(days, float) * DAY * 1e6).astype("m8[us]")


@dataclass(frozen=True)
class Times:
    """The cells of an order column as numbers.

    Attributes:
        values: Each cell's place in time, or NaN if it is empty. Dates count in days since 1970.
        problems: By position, why a time is off the calendar.
    """

    values: np.ndarray
    problems: dict[int, str]


class Calendar(BaseModel, frozen=True):
    """What training learned of a column of times: how it is written, its zone and its period.

    A calendar reads later columns in the same way, counts periods, and continues the column. Its methods take
    cells as typed times, as numbers, or as stripped text with NaN for what is empty.

    >>> calendar = Calendar.learn(pd.Series(["1998 Q2", "1998 Q3", "1998 Q4"]), tasks=np.zeros(3))
    >>> calendar.period.name, calendar.following(calendar.last, 2).tolist()
    ('quarter', ['1999 Q1', '1999 Q2'])

    Attributes:
        format: How text or numbers are written, in the directives of `spellings` or as a key of `COUNTS`.
        dtype: The cells' pandas dtype, `date` for Python's dates, or `str` for text.
        zones: The zones that the local clock may be in, likeliest first. There are none for plain times.
        period: The regular times of an order column, or None for irregular times and for other columns.
        middle: The middle of the training times, as `times` counts. Two-digit years are placed near it.
        last: The latest training time.
    """

    format: str | None = None
    dtype: str = "str"
    zones: list[str] = []
    period: Annotated[Fixed | Monthly, Field(discriminator="type")] | None = None
    middle: float | None = None
    last: float | None = None

    @staticmethod
    def are_codes(numbers: pd.Series, hints: Hints) -> bool:
        """Whether the numbers in a training table's order column are dates, as 201801 and 201802 are."""
        return evident_format(numbers, hints.format) is not None

    @classmethod
    def learn(
        cls, cells: pd.Series, hints: Hints = _NO_HINTS, tasks: np.ndarray | None = None, ordered: bool = True
    ) -> Self:
        """Learn from a training column.

        Args:
            cells: The column.
            hints: What the settings and the rest of the table say.
            tasks: Each cell's task, as an integer. By default all belong to one.
            ordered: Whether this is the order column, which alone has a period.
        """
        tasks = np.zeros(len(cells), int) if tasks is None else tasks
        stamps = cls()._stamps(cells, hints)
        calendar = cls(
            format=stamps.format,
            dtype="date" if cells.dtype == object and stamps.format is None else str(cells.dtype),
            zones=[hints.zone] if hints.zone else zones.zones_of(stamps, tasks),
        )
        clock, offsets = zones.on_local_clock(
            stamps, calendar.zones, hints.zone, functools.partial(where, cells)
        )
        if not (filled := ~np.isnat(clock)).any():
            return calendar
        if ordered and not hints.irregular:
            calendar = calendar.model_copy(update={"period": period_of(clock[filled], tasks[filled])})
        times = calendar._counted(cells, calendar._placed(clock, stamps.ends)[0], offsets)
        usual = times[np.abs(times - np.nanquantile(times, 0.5, method="lower")) < _CENTURY]  # not 9999-12-31
        return calendar.model_copy(
            update={"middle": float(usual.min() + usual.max()) / 2, "last": float(usual.max())}
        )

    def clock(self, cells: pd.Series, hints: Hints = _NO_HINTS) -> np.ndarray:
        """The cells in days since 1970 on the local clock, with NaN for empty ones. Features use these."""
        return in_days(self._read(cells, hints)[0])

    def times(self, cells: pd.Series, hints: Hints = _NO_HINTS) -> Times:
        """The cells' places in time, in days since 1970.

        These equal `clock`, except that zoned times which are not whole days apart count in UTC. They then
        keep their order and their distances when the clocks change.
        """
        clock, offsets, is_off = self._read(cells, hints)
        problems = {}
        if self.period is not None and is_off.any():
            rows, before = np.flatnonzero(is_off), self.period.number(clock[is_off])
            nearest = (_shown(self.period.time(numbers)) for numbers in (before, before + 1))
            problems = {
                row: f"{cells.name} {cell} is off the calendar, which has one time each {self.period.name}. "
                f"Give {earlier} or {later}, or pass --set data.irregular=true to take it as it stands"
                for row, cell, earlier, later in zip(rows.tolist(), cells[is_off], *nearest, strict=True)
            }
        return Times(self._counted(cells, clock, offsets), problems)

    def local(self, times: np.ndarray) -> np.ndarray:
        """The results of `times` as those of `clock`."""
        if not self._counts_in_utc:
            return times
        return in_days(from_days(times) + zones.offsets_at(from_days(times), self.zones[0]))

    def clock_offsets(self) -> tuple[np.ndarray, np.ndarray]:
        """The values of `clock` at which its lead over `times` changes, and the lead around each change.

        There is one more lead than changes. They cover ten years on either side of training.
        """
        if not self._counts_in_utc or self.middle is None or self.last is None:
            return np.zeros(0), np.zeros(1)
        start, end = from_days(np.array([2 * self.middle - self.last - 3653, self.last + 3653]))
        hours = np.arange(start.astype("M8[h]"), end.astype("M8[h]")).astype("M8[s]")
        leads = zones.offsets_of(hours, self.zones[0]) / np.timedelta64(1, "D")
        changes = np.flatnonzero(np.diff(leads)) + 1
        return in_days(hours[changes]), leads[np.append(0, changes)]

    def steps(self, start: np.ndarray | float, end: np.ndarray | float) -> np.ndarray:
        """How many periods each `end` lies after its `start`, where both count as `times` do."""
        period = self._required_period()
        start, end = np.broadcast_arrays(np.atleast_1d(start), end)
        if self._runs_through_clock_changes:
            return np.round((end - start) / period.days)
        first, last = (period.number(from_days(self.local(np.nan_to_num(times)))) for times in (start, end))
        return np.where(np.isnan(start + end), np.nan, last - first)

    def after(self, time: float, count: int) -> np.ndarray:
        """The next `count` regular times after this one, all as `times` counts them."""
        period, ahead = self._required_period(), np.arange(1, count + 1)
        start = from_days(self.local(np.array([time])))
        clock = period.time(period.number(start) + ahead)
        if self._runs_through_clock_changes:
            return in_days(_to_the_second(from_days(time) + (clock - start)))
        return in_days(clock - zones.offsets_of(clock, self.zones[0]) if self._counts_in_utc else clock)

    def following(self, time: float, count: int) -> pd.Series:
        """As `after`, but as cells in the spelling and the type that training had."""
        return self.cells(self.after(time, count))

    def cells(self, times: np.ndarray) -> pd.Series:
        """The inverse of `times`: cells in the spelling and the type that training had."""
        clock = pd.Series(from_days(self.local(times))).dt.round("ms")
        zoned = clock
        if self.zones:
            instants = (
                from_days(times)
                if self._counts_in_utc
                else clock - zones.offsets_of(clock.to_numpy(), self.zones[0])
            )
            zoned = pd.Series(instants).dt.round("ms").dt.tz_localize("UTC").dt.tz_convert(self.zones[0])
        return self._typed(clock, zoned) if self.format is None else self._written(clock, zoned, self.format)

    def _typed(self, clock: pd.Series, zoned: pd.Series) -> pd.Series:
        if self.dtype == "date":
            return clock.dt.date
        if self.dtype.startswith("period"):
            return clock.dt.to_period(pd.api.types.pandas_dtype(self.dtype).freq)
        has_zone = "," in self.dtype  # as in datetime64[us, UTC]
        return zoned if has_zone else clock.astype(self.dtype)

    def _written(self, clock: pd.Series, zoned: pd.Series, format: str) -> pd.Series:
        if format.startswith("unix") or format.endswith(("Z", "UTC")):
            clock = zoned.dt.tz_convert(None)
        if format in COUNTS:
            return pd.Series(COUNTS[format].numbers(clock.to_numpy())).convert_dtypes()
        if format == WEEK_RANGES:
            return clock.dt.strftime("%Y-%m-%d/") + (clock + pd.Timedelta(days=6)).dt.strftime("%Y-%m-%d")
        text = pd.Series([written(time, format) for time in (zoned if format.endswith("z") else clock)])
        return pd.to_numeric(text) if self.is_coded else text

    @property
    def is_coded(self) -> bool:
        """Whether the training cells were numbers."""
        return self.dtype == "float64"

    def describe(self) -> str:
        """How the column is read, as in `dates written as %Y Q%q, one each quarter`."""
        names = {
            "serial": "a spreadsheet's serial numbers",
            "unix": "Unix times",
            "unix_ms": "Unix times in ms",
        }
        words = [f"dates written as {names.get(self.format, self.format)}" if self.format else "dates"]
        words += [f"one each {self.period.name}"] if self.period else []
        words += (
            [f"on the clock of {self.zones[0]}" + " or a zone like it" * (len(self.zones) > 1)]
            if self.zones
            else []
        )
        return ", ".join(words)

    @property
    def _counts_in_utc(self) -> bool:
        return bool(self.zones) and (self.period is None or self.period.days < 1)

    @property
    def _runs_through_clock_changes(self) -> bool:
        """Whether steps are equally long even when the clocks change, as hours are and days are not."""
        period = self.period
        return (
            isinstance(period, Fixed)
            and HOUR % period.seconds == 0
            and not period.closed_days + period.closed_hours
        )

    def _required_period(self) -> Fixed | Monthly:
        if self.period is None:
            raise TaskwiseError("The training times are irregular, so there is no next one. Give the times.")
        return self.period

    def _read(self, cells: pd.Series, hints: Hints) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each cell's local time, its offset from UTC, and whether it is off the calendar."""
        stamps = self._stamps(cells, hints)
        if self.period is not None and self.period.is_of_dates:  # 2024-01-31T00:00Z only means that date
            is_date = stamps.clock == stamps.clock.astype("M8[D]")
            stamps = replace(stamps, offsets=np.where(is_date, NO_OFFSET, stamps.offsets))
        clock, offsets = zones.on_local_clock(stamps, self.zones, hints.zone, functools.partial(where, cells))
        clock, is_off = (
            (clock, np.zeros(len(clock), bool)) if hints.irregular else self._placed(clock, stamps.ends)
        )
        return clock, offsets, is_off

    def _placed(self, clock: np.ndarray, ends: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Each time moved to the regular one that it stands for, and which times stand for none."""
        filled, meant = ~np.isnat(clock), clock.copy()
        if self.period is not None:
            # Training's weeks may begin on another day than these do. The one that overlaps most is meant.
            is_of_weeks = self.dtype.startswith("period[W") or self.format == WEEK_RANGES
            lead = np.timedelta64(3 * (is_of_weeks and ends is not None), "D")
            meant[filled] = self.period.meant(
                clock[filled] - lead, None if ends is None else ends[filled] - lead
            )
        return np.where(np.isnat(meant), clock, meant), filled & np.isnat(meant)

    def _counted(self, cells: pd.Series, clock: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        if not self._counts_in_utc:
            return in_days(clock)
        return in_days(zones.in_utc(clock, offsets, self.zones, functools.partial(where, cells)))

    def _stamps(self, cells: pd.Series, hints: Hints) -> Stamps:
        if is_typed_time(cells):
            return typed_stamps(cells)
        if pd.api.types.is_numeric_dtype(cells):
            stamps = coded_stamps(cells, self._code(cells, hints))
        else:
            stamps = text_stamps(cells, hints, self._known)
        return self._in_fiscal_years(stamps)

    @property
    def _known(self) -> Known:
        if self.middle is None or self.last is None:
            return Known(self.format)
        year = from_days(self.middle).astype("M8[Y]").astype(int) + 1970
        return Known(self.format, int(year), from_days(self.last))

    def _code(self, cells: pd.Series, hints: Hints) -> str:
        """The format of a column of numbers. A trained code is kept even if they do not fit it."""
        if self.middle is None:
            return evident_format(cells, hints.format) or "serial"
        natural = NATURAL_CODES.get(self.period.name if self.period else "")
        likely = [hints.format, self.format if self.is_coded else None, natural, *PLAIN_CODES, *COUNTS]
        if format := next(fitting(cells, likely), self.format if self.is_coded else None):
            return format
        raise TaskwiseError(f"{where(cells, cells.notna())}, where a date belongs. Write it as 2024-01-31.")

    def _in_fiscal_years(self, stamps: Stamps) -> Stamps:
        """Where training had pandas' periods of a year that ends in March, 2020Q1 begins in April 2019."""
        last_month = re.fullmatch(r"period\[[QY]-(\w+)]", self.dtype)
        if last_month is None or stamps.ends is None or not re.search("%q|^%Y$", str(stamps.format)):
            return stamps
        shift = 11 - [name[:3].upper() for name in MONTHS].index(last_month[1])
        clock, ends = (
            (times.astype("M8[M]") - shift).astype("M8[us]") for times in (stamps.clock, stamps.ends)
        )
        return Stamps.naive(clock, ends, stamps.format)


def _to_the_second(times: np.ndarray) -> np.ndarray:
    return pd.DatetimeIndex(times).round("s").to_numpy()


def _shown(times: np.ndarray) -> list[str]:
    return pd.DatetimeIndex(times).astype(str).tolist()
