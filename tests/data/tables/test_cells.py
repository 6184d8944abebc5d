import datetime

import numpy as np
import pandas as pd
import pytest

from taskwise import TaskwiseError
from taskwise.data.tables.cells import Dialect, holds_dates


def table(cells, separator=None):
    frame = pd.DataFrame({"x": cells})
    frame.attrs["separator"] = separator
    return frame


def numbers(cells, separator=None, trained=None):
    frame = table(cells, separator)
    return Dialect.of(frame, trained=trained).numbers(frame["x"]).tolist()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "(2)", "3-", "−4e1", "n/a"], [1234.5, -2, -3, -40, np.nan]),
        (["1.234,5", "1\u00a0000,5", "1'000"], [1234.5, 1000.5, 1000]),
        (["$5", "-$6.5", "($7)", "8"], [5, -6.5, -7, 8]),
        (["12%", "7.5 %", "0.5"], [0.12, 0.075, 0.5]),
        (["86 kg", "90.5kg", "77"], [86, 90.5, 77]),
        (["1 day", "3 days"], [1, 3]),
        (["12:15", "0:30:36", "12:30 AM", "1:00 pm"], [12.25, 0.51, 0.5, 13]),
        ([datetime.time(12, 15)], [12.25]),
        (pd.to_timedelta(["36h"]), [36]),
        (["True", "FALSE", ""], [1, 0, np.nan]),
        ([1.125, None, 2], [1.125, np.nan, 2]),
    ],
)
def test_spellings_of_numbers(cells, values):
    assert numbers(cells) == pytest.approx(values, nan_ok=True)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["86 kg", "90 kg", "190 lb"], "'190 lb' in row 2, but it holds numbers in kg"),
        (["3", "4", "1.2k"], "without a unit"),
        (["$3", "$4", "€5"], "numbers in \\$"),
        (["12%", "13%", "14"], "numbers in %"),
        (["5'10", "6"], "where a number"),
        (["1 2", "6"], "where a number"),
        (["1.5", "2.5", "1,5"], "'1,5' in row 2"),
        (["1e999"], "finite"),
    ],
)
def test_cells_that_do_not_fit_their_column_are_named(cells, message):
    with pytest.raises(TaskwiseError, match=message):
        numbers(cells)


GERMAN, ENGLISH = Dialect.of(table(["1,5"], ";")), Dialect.of(table(["1.5"], ","))


@pytest.mark.parametrize(
    ("trained", "separator", "cell", "value"),
    [
        (GERMAN, ";", "5,250", 5.25),
        (GERMAN, ",", "5,250", 5.25),
        (GERMAN, None, "5,250", 5.25),
        (GERMAN, ";", "5.250", 5250),
        (GERMAN, ",", "5.250", 5.25),
        (GERMAN, ";", "5.25", 5.25),
        (GERMAN, "\t", "5.250", None),
        (ENGLISH, ",", "5,250", 5250),
        (ENGLISH, ";", "5.250", 5.25),
        (ENGLISH, ";", "5,25", 5.25),
        (ENGLISH, ";", "5,250", None),
        (None, ";", "5.250", None),
    ],
)
def test_training_settles_the_decimal_mark_unless_the_file_plainly_differs(trained, separator, cell, value):
    if value is None:
        with pytest.raises(TaskwiseError, match="fraction or thousands"):
            numbers([cell], separator, trained)
    else:
        assert numbers([cell], separator, trained) == [value]


def test_the_training_unit_holds_for_later_tables():
    trained = Dialect.of(table(["86 kg", "90 kg"]))
    assert numbers(["70 kg", "71"], trained=trained) == [70, 71]
    with pytest.raises(TaskwiseError, match="numbers in kg"):
        numbers(["150 lb"], trained=trained)


def days(cells, trained=None):
    frame = table(cells)
    return (Dialect.of(frame, trained=trained).days(frame["x"]) - 19722).tolist()  # days into 2024


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024/02/01"],
        ["31.01.2024", "01.02.2024"],
        ["1/31/24", "2/1/24"],
        ["31 Jan 2024", "February 1, 2024"],
        ["2024-01-31T01:00:00+01:00", "2024-02-01 00:00"],
        [datetime.date(2024, 1, 31), datetime.date(2024, 2, 1)],
        pd.to_datetime(["2024-01-31", "2024-02-01"], utc=True),
    ],
)
def test_spellings_of_dates(cells):
    assert holds_dates(table(cells)["x"])
    assert days(cells) == [31, 32]


def test_training_settles_the_order_of_dates_unless_the_file_plainly_differs():
    american = Dialect.of(table(["1/31/2024"]))
    assert days(["01/02/2024"], american) == [2]
    assert days(["01/02/2024", "13/01/2024"], american) == [32, 13]
    for cells, trained in ((["01.02.2024"], american), (["01/02/2024"], None)):
        with pytest.raises(TaskwiseError, match="day or the month first"):
            days(cells, trained)
