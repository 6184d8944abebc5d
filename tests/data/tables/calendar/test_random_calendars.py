"""Random calendars, written in every spelling, zone and type, give their own times or are refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from taskwise import TaskwiseError
from taskwise.config import DataConfig
from taskwise.data.formats import format_of
from taskwise.data.reading import read

ZONES = ["UTC", "America/New_York", "Europe/London", "Europe/Berlin", "Asia/Kolkata", "Australia/Sydney"]


def strftime(format):
    return lambda times: times.strftime(format)


def each(spell):
    return lambda times: [spell(time) for time in times]


def integers(format):
    return lambda times: times.strftime(format).astype(int)


def periods(unit):
    return lambda times: times.to_period(unit)


def serials(times):
    return (times - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)


DAYS = [
    *map(strftime, ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d/%m/%y", "%m/%d/%y"]),
    *map(
        strftime, ["%y-%m-%d", "%y/%m/%d", "%d-%b-%y", "%d %B %Y", "%b %d, %Y", "%A, %B %d, %Y", "%G-W%V-%u"]
    ),
    each(lambda time: f"{time.month}/{time.day}/{time.year}"),
    each(lambda time: time.strftime("%d%b%Y").upper()),
    integers("%Y%m%d"),
    serials,
    lambda times: times.date,
    lambda times: times,
]
WEEKS = [*map(strftime, ["%G-W%V", "%G W%V", "%GW%V", "W%V %G"]), integers("%G%V"), periods("W")]
MONTHS = [
    *map(strftime, ["%Y-%m", "%Y/%m", "%m/%Y", "%YM%m", "%Y %b", "%b-%y", "%y-%b", "%B %Y", "%b %Y"]),
    integers("%Y%m"),
    periods("M"),
]
QUARTERS = [
    each(lambda time, form=form: form.format(year=time.year, short=time.year % 100, quarter=time.quarter))
    for form in ("{year} Q{quarter}", "{year}Q{quarter}", "Q{quarter} {year}", "{quarter}Q{short:02}")
] + [periods("Q")]
HOURS = [
    *map(strftime, ["%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M:%S"]),
    integers("%Y%m%d%H%M"),
    serials,
    lambda times: times,
]
ZONED = [
    *map(strftime, ["%Y-%m-%d %H:%M GMT%z", "%Y-%m-%dT%H:%M:%S%z", "%a, %d %b %Y %H:%M:%S %z"]),
    lambda times: times.astype(str),
    lambda times: times,
]
# Each frequency's longest history, and its spellings.
CALENDARS = {
    "15min": (400, HOURS),
    "h": (900, HOURS),
    "zoned": (900, ZONED),
    "D": (500, DAYS),
    "B": (300, DAYS),
    "W-SUN": (120, DAYS),
    "W-MON": (160, DAYS + WEEKS * 3),
    "MS": (100, DAYS + MONTHS * 2),
    "ME": (100, DAYS),
    "QS": (60, DAYS + QUARTERS * 4),
    "QE": (60, DAYS),
    "YS": (24, [*DAYS, periods("Y")]),
}
SETTINGS = DataConfig(task="shop", target="sales", order="date")


def saved(cells, random, folder):
    """Two shops' rows at these times, as a frame or in some kind of file."""
    table = pd.DataFrame({"date": cells}).merge(pd.DataFrame({"shop": ["a", "b"]}), "cross")
    table["sales"] = random.normal(size=len(table))
    dtype = table["date"].dtype
    is_period, is_zoned = isinstance(dtype, pd.PeriodDtype), isinstance(dtype, pd.DatetimeTZDtype)
    kind = random.choice(["pandas", "polars", "csv", "parquet", "xlsx"], p=[0.3, 0.2, 0.3, 0.1, 0.1])
    if kind == "csv" and dtype != "period[Y]":  # a plain year is a number
        table.to_csv(folder / "table.csv", index=False)
    elif kind == "parquet":
        table.to_parquet(folder / "table.parquet")
    elif kind == "xlsx" and not (is_period or is_zoned):
        table.to_excel(folder / "table.xlsx", index=False)
    else:
        return pl.from_pandas(table) if kind == "polars" and not is_period else table
    return folder / f"table.{kind}"


def in_days(times):
    return np.repeat((times.as_unit("s").asi8 / 86_400), 2)


@pytest.mark.parametrize("name", CALENDARS)
def test_a_calendar_gives_its_own_times_or_is_refused(name, tmp_path, rounds=6):
    (longest, spellings), refusals = CALENDARS[name], []
    for seed in range(rounds):
        random = np.random.default_rng([seed, list(CALENDARS).index(name)])
        end = pd.Timestamp("2005-01-01") + pd.Timedelta(days=int(random.integers(7000)))
        zone, count = random.choice(ZONES) if name == "zoned" else None, int(random.integers(18, longest))
        times = pd.date_range(end=end, periods=count, freq="h" if zone else name, tz=zone and str(zone))
        past, coming = times[:-6], times[-6:]
        spell, respell = (spellings[number] for number in random.integers(len(spellings), size=2))
        try:
            data = read(saved(spell(past), random, tmp_path), SETTINGS)
        except TaskwiseError as refusal:
            refusals.append(str(refusal))
            continue
        assert data.dated, spell(past)
        np.testing.assert_allclose(data.times, in_days(past), atol=1e-8, rtol=0, err_msg=str(spell(past)))
        table = format_of(data).fit(data, SETTINGS)
        table = type(table).model_validate_json(table.model_dump_json())
        calendar = table.calendar(SETTINGS)
        assert calendar.steps(data.times[0], data.times[::2]).tolist() == list(range(len(past)))
        for cells in (spell(coming), respell(coming), calendar.following(data.times[-1], 6)):
            try:
                queries = table.queries(saved(cells, random, tmp_path), SETTINGS)
            except TaskwiseError as refusal:
                refusals.append(str(refusal))
                continue
            assert not queries.problems
            np.testing.assert_allclose(queries.times, in_days(coming), atol=1e-8, rtol=0, err_msg=str(cells))
        if zone:  # the features follow the local clock
            local = table.queries(saved(spell(coming), random, tmp_path), SETTINGS).inputs["date"]
            assert (local.dt.round("s")[::2] == coming.tz_localize(None)).all()
    assert all("say which" in refusal for refusal in refusals), refusals
    assert len(refusals) < rounds
