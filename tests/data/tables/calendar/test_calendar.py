"""How one column of times is read, counted and continued."""

import datetime

import numpy as np
import pandas as pd
import pytest

from taskwise import TaskwiseError
from taskwise.config import DataConfig
from taskwise.data.formats import format_of
from taskwise.data.reading import read

NEW_YORK = "America/New_York"


class Fitted:
    """What training learns of a table with these cells in its order column."""

    def __init__(self, cells, name="when", shops="a", **settings):
        self.config = DataConfig(task="shop", target="sales", order=name, **settings)
        table = pd.DataFrame({name: cells}).assign(shop=shops, sales=np.arange(len(cells)) % 3)
        self.data = read(table, self.config)
        self.format = format_of(self.data).fit(self.data, self.config)
        self.calendar = self.format.calendar(self.config)

    def ask(self, cells, **settings):
        frame = pd.DataFrame({self.config.order: cells})
        return self.format.queries(frame, self.config.model_copy(update=settings))

    def clock(self, cells, **settings):
        return self.ask(cells, **settings).inputs[self.config.order].dt.round("s").tolist()

    def following(self, count):
        return self.calendar.following(self.calendar.last, count).tolist()


def stamps(*cells):
    return list(map(pd.Timestamp, cells))


def days(*cells):
    return pytest.approx([stamp.timestamp() / 86_400 for stamp in stamps(*cells)], abs=1e-8, rel=0)


@pytest.mark.parametrize(
    ("cells", "first", "period", "following"),
    [
        (["Oct-23", "Nov-23", "Dec-23"], "2023-10-01", "month", "Jan-24"),
        (["1998 Q2", "1998 Q3", "1998 Q4"], "1998-04-01", "quarter", "1999 Q1"),
        (["2018M10", "2018M11", "2018M12"], "2018-10-01", "month", "2019M01"),
        (["2020-W51", "2020-W52", "2020-W53"], "2020-12-14", "week", "2021-W01"),
        (["2018H1", "2018H2", "2019H1"], "2018-01-01", "6 months", "2019H2"),
        (["2008/09", "2009/10", "2010/11"], "2008-01-01", "year", "2011/12"),
        (["24-01-29", "24-01-31", "24-02-02"], "2024-01-29", "2 days", "24-02-04"),
        (["1/31/2024", "2/29/2024", "3/31/2024"], "2024-01-31", "month", "4/30/2024"),
        (["15 JAN 2024", "15 FEB 2024", "15 MAR 2024"], "2024-01-15", "month", "15 APR 2024"),
        (
            ["Friday, March 1st, 2024", "Friday, March 8th, 2024", "Friday, March 15th, 2024"],
            "2024-03-01",
            "week",
            "Friday, March 22, 2024",
        ),
        (
            ["1/13/24 9:00 AM", "1/13/24 10:30 AM", "1/13/24 12:00 PM"],
            "2024-01-13 09:00",
            "90 minutes",
            "1/13/24 1:30 PM",
        ),
        (
            [f"2024-01-0{day} 10:00 GMT+0200" for day in "123"],
            "2024-01-01 10:00",
            "day",
            "2024-01-04 10:00 GMT+0200",
        ),
        (
            [f"2024-01-01T0{hour}:00:00.000Z" for hour in "123"],
            "2024-01-01 01:00",
            "hour",
            "2024-01-01T04:00:00.000Z",
        ),
        ([201810, 201811, 201812], "2018-10-01", "month", 201901),
        (["20180129", "20180130", "20180131"], "2018-01-29", "day", 20180201),
        ([20182, 20183, 20184, 20191, 20192, 20193], "2018-04-01", "quarter", 20194),
        ([201802, 201803, 201804, 201901, 201902, 201903, 201904], "2018-04-01", "quarter", 202001),
        (["10.2020", "11.2020", "12.2020"], "2020-10-01", "month", 1.2021),
        ([43101, 43132, 43160], "2018-01-01", "month", 43191),
        ([1704067200, 1704070800, 1704074400], "2024-01-01", "hour", 1704078000),
        (
            [datetime.date(2024, 1, day) for day in (1, 8, 15)],
            "2024-01-01",
            "week",
            datetime.date(2024, 1, 22),
        ),
        (
            pd.period_range("2020Q1", periods=3, freq="Q-MAR"),
            "2019-04-01",
            "quarter",
            pd.Period("2020Q4", "Q-MAR"),
        ),
        (pd.bdate_range("2024-01-01", "2024-01-19"), "2024-01-01", "working day", pd.Timestamp("2024-01-22")),
        (pd.date_range("2024-01", periods=5, freq="BME"), "2024-01-31", "month", pd.Timestamp("2024-06-28")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_column_is_read_and_continued_in_its_own_spelling(cells, first, period, following):
    fitted = Fitted(cells)
    assert fitted.data.times[:1] == days(first)
    assert (fitted.calendar.period.name, fitted.following(1)) == (period, [following])
    assert fitted.calendar.steps(fitted.data.times[0], fitted.ask([following]).times) == len(cells)


def test_years_of_two_digits_lie_in_a_likely_century_and_later_ones_near_them():
    births = Fitted(["13/01/68", "14/01/99", "15/01/04"])
    assert births.data.times == days("1968-01-13", "1999-01-14", "2004-01-15")
    assert births.clock(["01/02/40", "01/02/30"]) == stamps("1940-02-01", "2030-02-01")


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("year", range(1990, 2020)),
        ("step", range(43_000, 43_100)),
        ("time", range(30_000, 50_000, 500)),
        ("serial", range(200_001, 200_040)),
        ("age", [2018.25, 2018.5, 2018.75, 2019.0]),
    ],
)
def test_numbers_that_could_be_something_else_stay_numbers(name, cells):
    data = Fitted(list(cells), name).data
    assert (data.dated, data.times.tolist()) == (False, list(cells))


@pytest.mark.parametrize(
    ("cells", "words", "setting", "first"),
    [
        (
            ["01/02/2024", "01/03/2024"],
            "2024-02-01 or 2024-01-02.*data.day_first",
            {"day_first": True},
            "2024-02-01",
        ),
        (["24-01-05", "24-01-06", "24-01-31", "24-02-01"], None, {}, "2024-01-05"),
        (
            ["15/01/01", "16/01/01", "17/01/01"],
            "2001-01-15 or 2015-01-01.*date_format='%y/%m/%d'",
            {"date_format": "%y/%m/%d"},
            "2015-01-01",
        ),
        (
            ["Jan-01", "Jan-02", "Jan-03", "Jan-05"],
            "without its year.*date_format='%b-%y'",
            {"date_format": "%b-%y"},
            "2001-01-01",
        ),
        (
            ["2024d031", "2024d032"],
            "where a date belongs.*data.date_format",
            {"date_format": "%Yd%j"},
            "2024-01-31",
        ),
    ],
)
def test_what_is_ambiguous_is_refused_and_the_remedy_works(cells, words, setting, first):
    if words:
        with pytest.raises(TaskwiseError, match=words):
            Fitted(cells)
    assert Fitted(cells, **setting).data.times[:1] == days(first)


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["13/01/2024", "14/01/2024", "01/15/2024"], "'01/15/2024' in row 2.*one order"),
        (["2023-02-28", "2023-02-29"], "'2023-02-29' in row 1, where a date belongs"),
        (["2021-W52", "2021-W53"], "'2021-W53' in row 1"),
        (["2024-01-01 10:00 CST"], "time of day or zone"),
        ([*range(201801, 201813), 201913], "'201913' in row 12.*date_format=number"),
        (["2024-10-01", "2024-11-01", "2024-12-01", "13/01/2024", "14/01/2024"], "swaps day and month"),
    ],
)
def test_a_cell_that_does_not_fit_its_column_is_named(cells, words):
    with pytest.raises(TaskwiseError, match=words):
        Fitted(cells)


def test_the_point_in_a_month_is_no_decimal_mark(tmp_path):
    rows = [f"a;{month:02}.2020;{month},5" for month in range(1, 9)]
    (path := tmp_path / "table.csv").write_text("\n".join(["shop;Monat;sales", *rows]))
    data = read(path, DataConfig(task="shop", target="sales", order="Monat"))
    assert (data.times[:2], data.labels[0]) == (days("2020-01-01", "2020-02-01"), 1.5)


def test_a_date_that_stands_for_never_does_not_move_the_others():
    fitted = Fitted(["2024-01-01 00:00+01:00", "2024-01-02 00:00+01:00", "9999-12-31 23:00-05:00"])
    assert fitted.clock(["13/01/24"]) == stamps("2024-01-13")


def test_a_week_s_name_means_the_week_of_training_that_it_overlaps_most():
    fitted = Fitted(pd.period_range("2020", periods=5, freq="W-SAT"))
    assert fitted.clock(["2020-W09"]) == stamps("2020-02-23")


def test_codes_can_be_kept_as_numbers():
    assert Fitted([201810, 201811, 201812], date_format="number").data.times[0] == 201810


@pytest.mark.parametrize(
    ("unit", "cells", "meant"),
    [
        ("MS", ["2024-02-29", "2024-03-29", "2024-04-01"], ["2024-02-01", "2024-03-01", "2024-04-01"]),
        ("ME", ["2024-02-01"], ["2024-02-29"]),
        ("ME", ["Feb-24"], ["2024-02-29"]),
        ("QS", ["2024-03-31"], ["2024-01-01"]),
        ("QE", ["2024-01-01"], ["2024-03-31"]),
        ("D", ["2024-01-05T00:00:00Z"], ["2024-01-05"]),
        ("YE", [2024], ["2024-12-31"]),
        ("W-SUN", ["2024-W01"], ["2024-01-07"]),
    ],
)
def test_a_period_s_start_its_end_and_its_name_mean_the_same(unit, cells, meant):
    fitted = Fitted(pd.date_range("2020", periods=12, freq=unit))
    queries = fitted.ask(cells)
    assert (queries.times, queries.problems, fitted.clock(cells)) == (days(*meant), {}, stamps(*meant))


@pytest.mark.parametrize(
    ("unit", "good", "bad"),
    [
        ("B", "2024-01-05", "2024-01-06"),
        ("W-MON", "2024-01-08", "2024-01-07"),
        ("MS", "2024-01-01", "2024-01-15"),
        ("QS", "2024-01-01", "2024-02-01"),
        ("D", "2024-01-01 00:00", "2024-01-01 12:00"),
        ("bh", "2024-01-01 16:00", "2024-01-01 22:00"),
    ],
)
def test_a_time_off_the_calendar_is_a_problem_unless_times_are_taken_as_they_stand(unit, good, bad):
    fitted = Fitted(pd.date_range("2020", periods=150, freq=unit))
    queries = fitted.ask([good, None, bad])
    assert list(queries.problems) == [2] and f"{bad} is off the calendar" in queries.problems[2]
    assert np.isnan(queries.times).tolist() == [False, True, False]
    as_they_stand = fitted.ask([good, bad], irregular=True)
    assert (as_they_stand.times, as_they_stand.problems) == (days(good, bad), {})


def test_irregular_times_have_no_period_and_no_problems():
    visits = pd.Timestamp("2024") + pd.to_timedelta(
        np.random.default_rng(0).integers(1, 30, 40).cumsum(), "D"
    )
    fitted = Fitted(visits)
    assert (fitted.calendar.period, fitted.ask(["2025-01-01 12:00"]).problems) == (None, {})


def test_a_quarter_s_name_follows_the_fiscal_year_of_training():
    fitted = Fitted(pd.period_range("2020Q1", periods=8, freq="Q-MAR"))
    assert fitted.clock(["2022Q1"]) == stamps("2021-04-01")


WINTER = pd.date_range("2024-02-01", "2024-03-09 23:00", freq="h", tz=NEW_YORK)
NOON = "2024-03-12 12:00"


@pytest.mark.parametrize("cells", [WINTER, WINTER.astype(str)], ids=["typed", "offsets"])
def test_seasons_follow_the_local_clock_after_it_changes(cells):
    fitted = Fitted(cells)
    assert fitted.clock([f"{NOON}-04:00"]) == fitted.clock([NOON]) == stamps(NOON)
    assert fitted.ask([f"{NOON}-04:00"]).times == days("2024-03-12 16:00")


def test_hours_are_counted_and_continued_through_a_change_of_the_clocks():
    autumn = pd.date_range("2024-11-01", periods=96, freq="h", tz=NEW_YORK)
    fitted = Fitted(autumn[:40])
    assert fitted.following(56) == autumn[40:].tolist()
    assert np.diff(Fitted(autumn).data.times) == pytest.approx(1 / 24)
    assert np.diff(Fitted(autumn.normalize().unique()).data.times).tolist() == [1, 1, 1]


def test_a_time_in_another_zone_is_converted_if_the_zone_of_training_is_known():
    in_utc = ["2024-03-12T16:00Z"]
    assert Fitted(WINTER).clock(in_utc) == stamps(NOON)
    year = pd.date_range("2023-01-01", "2024-01-01", freq="h", tz=NEW_YORK).astype(str)
    assert Fitted(year).clock(in_utc) == stamps(NOON)
    for cells, words in (
        (WINTER.astype(str), "several zones"),
        (WINTER.tz_localize(None), "training had none"),
    ):
        with pytest.raises(TaskwiseError, match=f"{words}.*data.zone"):
            Fitted(cells).clock(in_utc)
        assert Fitted(cells).clock(in_utc, zone=NEW_YORK) == stamps(NOON)


def test_a_table_in_utc_can_be_given_its_local_clock():
    fitted = Fitted(WINTER.tz_convert("UTC").astype(str), zone=NEW_YORK)
    assert fitted.clock(["2024-03-12 16:00+00:00"]) == stamps(NOON)


@pytest.mark.parametrize(
    "cells", [WINTER.tz_localize(None), WINTER.strftime("%Y-%m-%d %H:%M")], ids=["typed", "text"]
)
def test_times_without_a_zone_are_in_the_named_one_and_skip_its_missing_hour(cells):
    fitted = Fitted(cells, zone=NEW_YORK)
    assert stamps(*fitted.following(3))[1:] == stamps("2024-03-10 01:00", "2024-03-10 03:00")


def test_tasks_in_different_zones_keep_their_own_clocks():
    cells = [*WINTER.astype(str), *WINTER.tz_convert("Europe/Berlin").astype(str)]
    fitted = Fitted(cells, shops=np.repeat(["a", "b"], len(WINTER)))
    assert fitted.clock([f"{NOON}-04:00", f"{NOON}+01:00"]) == stamps(NOON, NOON)
    with pytest.raises(TaskwiseError, match="training had several"):
        fitted.ask([NOON])
