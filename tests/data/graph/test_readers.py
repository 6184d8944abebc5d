"""The graph's readers of strings against Python's, without any model behind them."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from onnx import TensorProto, helper

from taskwise.config import DataConfig
from taskwise.data.base import GraphInput
from taskwise.data.graph.dates import Dates
from taskwise.data.graph.names import Tasks
from taskwise.data.tables.calendar import Calendar
from taskwise.data.tables.cells import TEXT, Dialect
from taskwise.data.tables.columns import Category
from taskwise.data.task_keys import TaskKeys
from taskwise.inference.wiring import OPSET, wire


def read(reader, dtype, **columns):
    traced, given = (helper.make_tensor_value_info(name, dtype, ["batch"]) for name in ("traced", "given"))
    graph = helper.make_graph([helper.make_node("Identity", ["traced"], ["given"])], "", [traced], [given])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)])
    wire(model, [GraphInput(next(iter(columns)), None, {}, reader=reader)], {})
    feed = {name: np.array(cells, object) for name, cells in columns.items()}
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0]


def test_categories_are_found_however_they_are_typed():
    known = [
        "New York City",
        "yes",
        "1",
        "0.5",
        "0.00001",
        "Köln",
        "Москва",
        "it's a-b",
        "inc.",
        "2024-01-31",
    ]
    column = Category.fit(pd.Series(known * 2, name="kind"), Dialect(), DataConfig())
    typed = [" new  YORK city ", "New\xa0York City.", "New York City\r\n", "TRUE", "Y", "1.0", "0,5", "1e-05"]
    typed += ["KÖLN", "Ko\u0308ln", "МОСКВА", "москва", "It’s a-b", "it's a–b", "Inc", "2024-01-31 00:00:00"]
    unknown = ["", " ", "NA", "nan", "None", "no", "10", "New York", "New York City West", "Koln"]
    cells = [*known, *typed, *unknown]
    positions = read(column.graph_input("kind").reader, TensorProto.INT64, kind=cells)
    assert positions.tolist() == column.positions(pd.Series(cells)).tolist()
    assert (positions >= 0).tolist() == [cell not in unknown for cell in cells]
    assert read(column.graph_input("kind").reader, TensorProto.INT64, kind=[""]).tolist() == [-1]


def test_task_ids_keep_their_case_and_their_zeros():
    keys = ["7", "007", "north", "North", "a b", "a\tb", "a  b", "NA", "2.0"]
    cells = [*keys, "7.0", "7,0", " north\n", "NORTH", "07", "", "2", "north."]
    positions = read(Tasks(["shop"], keys), TensorProto.INT64, shop=cells)
    assert positions.tolist() == TaskKeys(keys).positions(cells).tolist()


def calendar_of(cells, ordered=True):
    return Calendar.learn(
        pd.Series(cells, dtype=TEXT if isinstance(cells[0], str) else None), ordered=ordered
    )


def test_iso_dates_are_parsed_and_impossible_ones_refused():
    seconds = np.random.default_rng(0).integers(-4 * 10**9, 6 * 10**9, 300)
    times = pd.Series(
        pd.to_datetime([*seconds, 951_782_400, 4_107_542_400], unit="s")
    )  # two ends of February
    dates = Dates.around_training("day", calendar_of(["2024-01-01", "2024-01-13"], ordered=False))
    for spelling, unit in [("%Y-%m-%d %H:%M:%S", "s"), ("%Y-%m-%dT%H:%M", "min"), (" %Y-%m-%d\n", "D")]:
        expected = (times.dt.floor(unit) - pd.Timestamp(0)) / pd.Timedelta(days=1)
        days = read(dates.clock, TensorProto.DOUBLE, day=times.dt.strftime(spelling).tolist())
        np.testing.assert_allclose(days, expected, atol=1e-9, rtol=0)
    assert np.isnan(read(dates.clock, TensorProto.DOUBLE, day=["", "NaT", "null"])).all()
    bad = ["2023-02-29", "2024-04-31", "2024-13-01", "soon", "01/02/2024", "2024-01-01T10:00+02:00", "19723"]
    assert np.isposinf(read(dates.clock, TensorProto.DOUBLE, day=bad)).all()


@pytest.mark.parametrize(
    ("history", "asked", "refused"),
    [
        (["1998 Q2", "1998 Q3", "1998 Q4"], ["1999 Q1", "1999 Q2"], ["1999-02-11", "2050 Q1"]),
        (["Nov-23", "Dec-23", "Jan-24"], ["Feb-24", "Mar-24"], ["2024-02-15"]),
        (["2023-11-01", "2023-12-01", "2024-01-01"], ["2024-02-29", "2024-03-01"], ["2024-02-15"]),
        (["13/01/2024", "20/01/2024", "27/01/2024"], ["03/02/2024", "17/02/2024"], ["04/02/2024"]),
        ([*np.arange(201801.0, 201813), 201901], [201902, 201903], ["201913"]),
    ],
)
def test_a_forecast_takes_the_times_of_its_calendar(history, asked, refused):
    calendar = calendar_of(history)
    dates = Dates("when", calendar, calendar.middle, calendar.after(calendar.last, 3)[-1], regular_only=True)
    expected = calendar.times(pd.Series(asked)).values
    np.testing.assert_array_equal(read(dates.times, TensorProto.DOUBLE, when=list(map(str, asked))), expected)
    assert np.isposinf(read(dates.times, TensorProto.DOUBLE, when=refused)).all()


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2020-03-20", periods=20, tz="Europe/Berlin"),
        pd.period_range("2020-01", periods=20, freq="W"),
    ],
)
def test_typed_times_are_read_as_pandas_writes_them(times):
    calendar = Calendar.learn(times := pd.Series(times))
    clock = read(Dates.around_training("when", calendar).clock, TensorProto.DOUBLE, when=times.astype(str))
    np.testing.assert_array_equal(clock, calendar.clock(times))


@pytest.mark.parametrize("start", ["2024-03-09", "2024-11-02"])
def test_zoned_hours_are_read_across_a_change_of_the_clocks(start):
    hours = pd.Series(pd.date_range(start, periods=40, freq="h", tz="America/New_York"))
    calendar = Calendar.learn(hours[:20])
    dates = Dates.around_training("when", calendar)
    for cells in (hours.astype(str), hours.dt.tz_convert("UTC").dt.strftime("%Y-%m-%dT%H:%MZ")):
        times, clock = (read(each, TensorProto.DOUBLE, when=cells) for each in (dates.times, dates.clock))
        np.testing.assert_allclose(times, calendar.times(hours).values, atol=1e-9, rtol=0)
        np.testing.assert_allclose(clock, calendar.clock(hours), atol=1e-9, rtol=0)
    local = hours[30:].dt.tz_localize(None).astype(str)
    np.testing.assert_allclose(
        read(dates.times, TensorProto.DOUBLE, when=local), times[30:], atol=1e-9, rtol=0
    )
