"""From cells of any type to what they say: a reading of a clock, and perhaps that clock's offset from UTC."""

import datetime
import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from taskwise.data.tables.calendar.choosing import Hints, Known, lack_year, read_dates
from taskwise.data.tables.calendar.codes import COUNTS, decoded
from taskwise.data.tables.calendar.spellings import SPELLINGS, Spelling, format_of
from taskwise.data.tables.messages import where
from taskwise.data.tables.numbers import PLAIN, as_floats, groups, matches
from taskwise.errors import TaskwiseError

NO_OFFSET = np.timedelta64("NaT", "s")

# CST, IST and BST each stand for several zones, so they are not among these.
_ZONE_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
_ZONE_HOURS |= {"JST": 9, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_OFFSET = r"(?P<sign>[+−-])(?P<hours>\d\d?):?(?P<minutes>[0-5]\d)?"
_CLOCK = (
    r"(?:T|,? +(?:at +)?|_)(?P<H>2[0-4]|[01]?\d)"
    r"(?:[:h]?(?P<M>[0-5]\d)(?::?(?P<S>[0-5]\d)(?:[.,](?P<f>\d+))?)?)?"
    rf" ?(?P<p>[ap]\.?m\.?)? ?(?P<z>{'|'.join(_ZONE_HOURS)}|(?:UTC|GMT)?[+−-]\d\d?:?(?:[0-5]\d)?)?"
    r"(?: ?[(\[][^)\]]*[)\]])?"
)
# A time of day must show itself by a colon or by am or pm, unless it follows a date in the ISO order.
_DATE_AND_CLOCK = (
    r"(?i)^(?P<date>\d{4}[-/.]\d\d?[-/.]\d\d?|\d{8})(?P<clock>[T ]\d.*)$",
    r"(?i)^(?P<date>.+?)(?P<clock>(?:T|,? +(?:at +)?|_)\d\d?(?::\d\d| ?[ap]\.?m).*)$",
)
_WEEK_RANGE = r"\d{4}-\d\d-\d\d/\d{4}-\d\d-\d\d"
_NEARLY_DATE = _WEEK_RANGE + r"|(?:\d{4}[./-]\d\d?[./-]\d\d?|\d\d?[./-]\d\d?[./-]\d\d(?:\d\d)?)(?:[ T,].*)?"
WEEK_RANGES = "week ranges"
"""The format of pandas' weekly periods as text, such as 2020-01-06/2020-01-12."""


@dataclass(frozen=True)
class Stamps:
    """What the cells of a column say.

    Attributes:
        clock: Each cell's clock reading, or NaT if it is empty. For a month or the like, its first moment.
        offsets: How far each cell's clock is ahead of UTC, or NaT if the cell does not say.
        ends: If the cells name stretches of time such as months, where each of them ends.
        format: How the cells are written, unless they are typed.
        zone: The zone's name, if the cells give one.
    """

    clock: np.ndarray
    offsets: np.ndarray
    ends: np.ndarray | None = None
    format: str | None = None
    zone: str | None = None

    @classmethod
    def naive(cls, clock: np.ndarray, ends: np.ndarray | None = None, format: str | None = None) -> "Stamps":
        """Times without a zone."""
        return cls(clock, np.full(len(clock), NO_OFFSET), ends, format)

    def take(self, codes: np.ndarray) -> "Stamps":
        """The stamps at these positions, where -1 gives an empty one."""

        def taken(values: np.ndarray) -> np.ndarray:
            return np.append(values, np.array("NaT", values.dtype))[codes]

        ends = None if self.ends is None else taken(self.ends)
        return replace(self, clock=taken(self.clock), offsets=taken(self.offsets), ends=ends)


def is_typed_time(cells: pd.Series) -> bool:
    """Whether the cells are pandas' datetimes or periods, or Python's dates."""
    if cells.dtype == object:
        return set(map(type, cells.dropna())) == {datetime.date}
    return pd.api.types.is_datetime64_any_dtype(cells) or isinstance(cells.dtype, pd.PeriodDtype)


def are_dates(text: pd.Series, told: str | None = None) -> bool:
    """Whether most of these filled cells are dates, in a known format or the `told` one, and not numbers."""
    if text.empty or matches(text, r".*\d.*").mean() <= 0.8 or matches(text, PLAIN).mean() > 0.2:
        return False
    codes, distinct = pd.factorize(_split(text)[0])
    dates = distinct.tolist()
    is_date = matches(text, _NEARLY_DATE)
    for spelling in (*[Spelling(str(told))] * ("%" in str(told)), *SPELLINGS):
        if is_date.mean() > 0.8:
            return True
        fits = spelling.fits(dates)
        if fits.all() and spelling.format != told and lack_year(spelling, dates, spelling.dates(dates)):
            return False
        is_date = is_date | fits[codes]
    return bool(is_date.mean() > 0.8)


def typed_stamps(cells: pd.Series) -> Stamps:
    """The stamps of cells for which `is_typed_time` holds."""
    if isinstance(cells.dtype, pd.PeriodDtype):
        starts, ends = (periods.dt.start_time.to_numpy("M8[us]") for periods in (cells, cells + 1))
        return Stamps.naive(starts, ends if (ends - starts > np.timedelta64(3, "D")).any() else None)
    if cells.dtype == object or isinstance(cells.dtype, pd.ArrowDtype):
        cells = pa.array(cells, from_pandas=True).to_pandas(date_as_object=False)
    clock, zone = cells.dt.tz_localize(None).to_numpy(), cells.dt.tz
    if zone is None:
        return Stamps.naive(clock)
    name = "UTC" if str(zone) == "UTC" else getattr(zone, "key", None) or getattr(zone, "zone", None)
    return Stamps(clock, (clock - cells.dt.tz_convert(None).to_numpy()).astype("m8[s]"), zone=name)


def coded_stamps(cells: pd.Series, format: str) -> Stamps:
    """The stamps of numbers in one of the formats of `codes`."""
    codes, distinct = pd.factorize(cells.to_numpy(float, na_value=np.nan))
    clock = decoded(distinct, format)
    if np.isnat(clock).any():
        bad = np.isin(codes, np.flatnonzero(np.isnat(clock)))
        raise TaskwiseError(
            f"{where(cells.convert_dtypes(), bad)}, where a date in the form {format} belongs. "
            "Correct it. If the column holds plain numbers, fit with --set data.date_format=number."
        )
    if format.startswith("unix"):
        return Stamps(clock, np.zeros(len(clock), "m8[s]"), format=format, zone="UTC").take(codes)
    return Stamps.naive(clock, None if format in COUNTS else Spelling(format).ends(clock), format).take(codes)


def text_stamps(cells: pd.Series, hints: Hints, known: Known) -> Stamps:
    """The stamps of stripped text, with NaN for its empty cells."""
    codes, distinct = pd.factorize(cells)
    text = pd.Series(distinct)
    if text.empty:
        return Stamps.naive(np.array([], "M8[us]")).take(codes)
    if matches(text, _WEEK_RANGE).all():
        starts, lasts = (text_stamps(part, hints, known).clock for part in (cells.str[:10], cells.str[11:]))
        return Stamps.naive(starts, lasts + np.timedelta64(1, "D"), WEEK_RANGES)
    dates, clocks = _split(text)
    date_codes, distinct_dates = pd.factorize(dates)
    clock_codes, distinct_clocks = pd.factorize(clocks)

    date_cells = distinct_dates.tolist()

    def where_dated(bad: np.ndarray) -> str:
        return where(cells, np.append(bad[date_codes], False)[codes])

    days, spelling = read_dates(date_cells, where_dated, hints, known)
    elapsed, offsets, clock_format = _times_of_day(pd.Series(distinct_clocks))
    if (bad := np.isnat(elapsed)[clock_codes]).any():
        raise TaskwiseError(
            f"{where(cells, np.append(bad, False)[codes])}, whose time of day or zone cannot be read. "
            "Write it as 2024-01-31 14:30 or 2024-01-31 14:30-06:00."
        )
    is_uniform = spelling.fits(date_cells).all()
    return Stamps(
        days[date_codes] + elapsed[clock_codes],
        offsets[clock_codes],
        spelling.ends(days[date_codes]) if is_uniform else None,
        spelling.as_written(date_cells) + clock_format,
        "UTC" if matches(pd.Series(distinct_clocks), "(?i).*(?:Z|UTC)").all() else None,
    ).take(codes)


def _split(text: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Each cell's date, and all that follows the date, which may be empty."""
    cells = pc.replace_substring_regex(pa.array(text, pa.string()), "[\u00a0\u202f]", " ")
    iso, other = (groups(cells, pattern) for pattern in _DATE_AND_CLOCK)
    dates = pc.coalesce(iso["date"], other["date"], cells)
    clocks = pc.coalesce(iso["clock"], other["clock"], "")
    return dates.to_pandas(), clocks.to_pandas()


def _times_of_day(text: pd.Series) -> tuple[np.ndarray, np.ndarray, str]:
    """The time since midnight (NaT if it cannot be read), the offset from UTC, and the cells' format."""
    if text.tolist() == [""]:
        return np.zeros(1, "m8[us]"), np.full(1, NO_OFFSET), ""
    pattern = f"(?i)^(?:{_CLOCK})?$"
    fields = groups(text, pattern)
    filled = {name: cells.fill_null("") for name, cells in fields.items()}
    hours, minutes, seconds = (
        as_floats(pc.binary_join_element_wise("0", filled[name], "")) for name in "HMS"
    )
    seconds += as_floats(pc.binary_join_element_wise("0.", filled["f"], "0", ""))
    has_half = matches(filled["p"], ".+")
    hours = np.where(has_half, hours % 12 + 12 * matches(filled["p"], "(?i)p.*"), hours)
    microseconds = np.round(1e6 * (3600 * hours + 60 * minutes + seconds))
    elapsed = np.where(matches(text, pattern), microseconds, np.nan).astype("m8[us]")
    zone_codes, zones = pd.factorize(filled["z"].to_pandas())
    offsets = np.array([_offset(zone) for zone in zones], "m8[s]")[zone_codes]
    examples = [re.match(pattern, cell) for cell in sorted(text[:: len(text) // 1000 + 1], key=len)]
    return elapsed, offsets, _clock_format(list(filter(None, examples)), len(zones) == 1)


def _clock_format(cells: list[re.Match], has_one_zone: bool) -> str:
    """The format of the last of these times of day."""
    if not cells:
        return ""
    example = cells[-1].groupdict("")
    format = re.split(r" ?[(\[]", format_of(cells))[0].replace("%f", "0" * len(example["f"]))
    format = re.sub("(%-?)H", r"\1I", format) if example["p"] else format
    zone = example["z"]
    if not (has_one_zone and zone.upper() in ("Z", "UTC")):
        zone = "GMT" * zone.upper().startswith("GMT") + ("%z" if re.search(r"\d{4}", zone) else "%:z")
    return format.replace("%z", zone)


def _offset(zone: str) -> np.timedelta64:
    """As people mean it, GMT+0200 is two hours ahead of UTC. POSIX and dateutil reverse that sign."""
    if not zone:
        return NO_OFFSET
    if (parts := re.search(f"{_OFFSET}$", zone)) is None:
        return np.timedelta64(3600 * _ZONE_HOURS[zone.upper()], "s")
    seconds = 3600 * int(parts["hours"]) + 60 * int(parts["minutes"] or 0)
    return np.timedelta64(seconds if parts["sign"] == "+" else -seconds, "s")
