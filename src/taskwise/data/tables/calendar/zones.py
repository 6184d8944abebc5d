"""The local clock, which seasons follow.

A CSV file gives offsets such as -05:00, and not its zone. So a calendar keeps a list of the zones that its
training times may have been in, and a later time is unusable only if those zones disagree about it.
"""

import datetime
import functools
import zoneinfo
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from taskwise.data.tables.calendar.stamps import Stamps
from taskwise.errors import TaskwiseError

_HOUR = np.timedelta64(1, "h")
_YEARS_OF_RULES = np.datetime64("1900"), np.datetime64("2200")  # 9999-12-31 has no place in any zone
_WELL_KNOWN = ("New_York", "Chicago", "Denver", "Los_Angeles", "London", "Berlin", "Athens", "Sydney")
"""Of several zones whose clocks agree, the one to name."""


def offsets_at(instants: np.ndarray, zone: str) -> np.ndarray:
    """How far the zone's clock is ahead of UTC at each of these times in UTC."""
    codes, distinct = pd.factorize(pd.DatetimeIndex(instants.clip(*_YEARS_OF_RULES)), use_na_sentinel=False)
    clock = distinct.tz_localize("UTC").tz_convert(zone).tz_localize(None)
    return (clock - distinct).to_numpy("m8[s]")[codes]


def offsets_of(clock: np.ndarray, zone: str) -> np.ndarray:
    """As `offsets_at`, from readings of the zone's clock. An hour that comes twice is taken as the first."""
    codes, distinct = pd.factorize(pd.DatetimeIndex(clock.clip(*_YEARS_OF_RULES)), use_na_sentinel=False)
    zoned = distinct.tz_localize(zone, ambiguous=np.ones(len(distinct), bool), nonexistent="shift_forward")
    return (distinct - zoned.tz_convert(None)).to_numpy("m8[s]")[codes]


def zones_of(stamps: Stamps, tasks: np.ndarray) -> list[str]:
    """The zones that training times may be in. The list is empty if they have no zone at all.

    Where no one zone has all the offsets, but each task keeps to a clock of its own, the list joins theirs.
    """
    rows = pd.DataFrame({"instant": stamps.clock - stamps.offsets, "offset": stamps.offsets, "task": tasks})
    rows = rows[rows["instant"].between(*_YEARS_OF_RULES)]
    if stamps.zone or rows.empty:
        return [] if np.isnat(stamps.offsets).all() else [stamps.zone or "UTC"]
    if zones := _having(rows):
        return zones
    by_task = rows.groupby("task")["offset"]
    clocks = [_having(part) for _, part in rows.groupby([by_task.transform("min"), by_task.transform("max")])]
    return list(dict.fromkeys(zone for zones in clocks for zone in zones)) if all(clocks) else ["UTC"]


def on_local_clock(
    stamps: Stamps, zones: Sequence[str], told: str | None, where: Callable[[np.ndarray], str]
) -> tuple[np.ndarray, np.ndarray]:
    """Each time on the local clock of training, and its offset, which stays NaT for a time without a zone.

    Args:
        stamps: The times as they were written.
        zones: What `zones_of` gave in training.
        told: The zone that the user names for this table.
        where: Names the first of some cells, for a message.
    """
    clock, offsets = stamps.clock, stamps.offsets
    if told is not None:
        instants = clock - np.where(np.isnat(offsets), offsets_of(clock, told), offsets)
        offsets = offsets_at(instants, told)
        clock = instants + offsets
        if len(zones) != 1:
            return clock, offsets
    foreign, instants = ~np.isnat(offsets), clock - offsets
    if not foreign.any():
        return clock, offsets
    if not zones:
        raise TaskwiseError(
            f"{where(foreign)}, which has a time zone, and the times in training had none. Write local times "
            "without a zone, or name the zone that training was in, as in --set data.zone=America/New_York."
        )
    possible = np.array([offsets_at(instants, zone) for zone in zones])
    foreign &= (possible != offsets).all(0)
    if zones[0] != "UTC" and (unclear := foreign & (possible != possible[0]).any(0)).any():
        raise TaskwiseError(
            f"{where(unclear)}, whose local time is not known: training gave offsets from UTC, which several "
            "zones have. Name the zone of the local clock, as in --set data.zone=America/New_York."
        )
    return np.where(foreign, instants + possible[0], clock), np.where(foreign, possible[0], offsets)


def in_utc(
    clock: np.ndarray, offsets: np.ndarray, zones: Sequence[str], where: Callable[[np.ndarray], str]
) -> np.ndarray:
    """The results of `on_local_clock` as times in UTC. One without a zone is in the zone of training."""
    if not (naive := np.isnat(offsets) & ~np.isnat(clock)).any():
        return clock - offsets
    possible = np.array([offsets_of(clock, zone) for zone in zones])
    if (unclear := naive & (np.abs(possible - possible[0]) > _HOUR).any(0)).any():
        raise TaskwiseError(
            f"{where(unclear)}, which has no time zone, and training had several. Add its offset, or name "
            "its zone, as in --set data.zone=America/New_York."
        )
    return clock - np.where(naive, possible[0], offsets)


def _having(rows: pd.DataFrame) -> list[str]:
    """The zones that have these offsets at these instants, but only one of any that agree for years after."""
    rows = rows.drop_duplicates(["instant", "offset"]).sort_values("instant")
    changes = rows["offset"].ne(rows["offset"].shift())
    probes = rows[
        changes | changes.shift(-1, fill_value=True) | ~rows["instant"].dt.to_period("M").duplicated()
    ]
    instants = pd.DatetimeIndex(probes["instant"], tz="UTC").floor("s")
    pairs = list(zip(instants.to_pydatetime(), probes["offset"], strict=True))
    ahead = pd.date_range(instants[-1], periods=160, freq="7D").to_pydatetime()
    fixed = [datetime.timezone(pairs[0][1].to_pytimedelta())]
    by_future: dict[tuple, str] = {}
    for zone in (*fixed, *_all_zones()):
        if all(instant.astimezone(zone).utcoffset() == offset for instant, offset in pairs):
            by_future.setdefault(tuple(instant.astimezone(zone).utcoffset() for instant in ahead), str(zone))
    return list(by_future.values())


@functools.cache
def _all_zones() -> list[datetime.tzinfo]:
    areas = ("Africa/", "America/", "Asia/", "Atlantic/", "Australia/", "Europe/", "Indian/", "Pacific/")
    names = sorted(name for name in zoneinfo.available_timezones() if name.startswith(areas))
    return [
        zoneinfo.ZoneInfo(name) for name in sorted(names, key=lambda name: not name.endswith(_WELL_KNOWN))
    ]
