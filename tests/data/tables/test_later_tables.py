"""Histories that are not one series for each task, misnamed task columns, and cells that stand alone."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made import make_table

import taskwise
from taskwise import TaskwiseError
from taskwise.config import DataConfig
from taskwise.data.formats import format_of
from taskwise.data.later import LaterConfig
from taskwise.data.reading import fingerprint, read
from taskwise.data.tables.files import read_table
from taskwise.data.tables.format import TableFormat
from taskwise.likelihoods.number import Number
from taskwise.storage.migrations import tables

RANDOM = np.random.default_rng(0)
MONTHS = pd.date_range("2020-01-01", periods=12, freq="MS")
TABLE = pd.DataFrame(
    {"shop": np.repeat([f"s{number}" for number in range(6)], 12), "month": np.tile(MONTHS, 6)}
)
TABLE = TABLE.assign(price=RANDOM.normal(size=72).round(2), sales=RANDOM.normal(size=72))
ROLES = {"task": "shop", "target": "sales", "order": "month"}


def later(table=TABLE, **settings):
    """The settings with which a run that was fitted on this table reads other tables."""
    config = DataConfig(**ROLES | settings)
    data = read(table, config)
    return LaterConfig(**dict(config), inputs=format_of(data).fit(data, config), targets=Number())


def features(config, rows):
    return config.inputs.encode(config.inputs.queries(rows, config).inputs).rows


def test_queries_have_times_through_files_and_arrays_even_if_the_order_is_dropped(tmp_path):
    (tmp_path / "a.csv").write_text("shop,month,price\ns1,Jan-21,1\ns1,,1\n")
    (tmp_path / "b.csv").write_text("shop;month;price\ns1;15.02.2021;1,5\n")
    for config in (later(), later(drop=["month"])):
        queries = config.inputs.queries([tmp_path / "a.csv", tmp_path / "b.csv"], config)
        np.testing.assert_array_equal(queries.times, [18628, np.nan, 18673])
        assert list(queries.problems) == [2]
    assert config.inputs.queries(TABLE[["price"]], config).times is None
    assert later().inputs.queries([["2021-01-31", 1.0]], later()).times == [18628]


def test_a_support_on_another_calendar_is_refused_and_a_stray_row_is_kept():
    daily = TABLE.assign(month=np.tile(pd.date_range("2021-01-01", periods=12), 6))
    with pytest.raises(TaskwiseError, match=r"66 rows are not at .* data.irregular"):
        read(daily, later(), training=False)
    assert len(read(daily, later().model_copy(update={"irregular": True}), training=False)) == 72
    assert len(read(pd.concat([TABLE, daily[5:6]]), later(), training=False)) == 73


TWO_PRODUCTS = pd.concat([TABLE.assign(item="tea"), TABLE.assign(item="jam", sales=TABLE["sales"] + 5)])


@pytest.mark.parametrize(
    ("table", "settings", "words"),
    [
        (TWO_PRODUCTS, {}, "2 different rows at each time.*--task shop --task item"),
        (TWO_PRODUCTS, {"drop": ["item"]}, "--task shop --task item"),
        (TWO_PRODUCTS.drop(columns="item"), {}, "Add the column"),
        (TWO_PRODUCTS.assign(month=TWO_PRODUCTS["month"].dt.month), {"forecast": True}, "--task item"),
        (TABLE.replace({"shop": {"s1": "s0"}}), {}, "Task 's0' has 2"),
    ],
)
def test_doubled_times_are_refused_with_the_forgotten_key(table, settings, words):
    with pytest.raises(TaskwiseError, match=words):
        later(table, **settings)


@pytest.mark.parametrize(
    ("table", "settings"),
    [
        (TWO_PRODUCTS, {"task": ["shop", "item"]}),
        (TWO_PRODUCTS, {"forecast": False}),
        (TWO_PRODUCTS.assign(month=TWO_PRODUCTS["month"].dt.month), {}),
        (pd.concat([TABLE] * 3), {}),
        (TABLE.sample(200, replace=True, random_state=0).assign(sales=RANDOM.normal(size=200)), {}),
    ],
    ids=["both keys", "replicates", "own clock", "copies", "receipts"],
)
def test_other_repeats_are_data(table, settings):
    assert len(read(table, DataConfig(**ROLES | settings))) == len(table)


@pytest.mark.parametrize(
    ("name", "ids", "order"),
    [
        ("ShopID", np.repeat(np.arange(6), 12), None),
        ("store", TABLE["shop"], None),
        ("store", TABLE["shop"] + "00", None),
        ("branch_code", np.repeat([*"uvwxyz"], 12), None),
        ("town", np.repeat([*"uvwxyz"], 12), "month"),
    ],
    ids=["near name", "known ids", "ids like them", "blocks of ids", "time restarts"],
)
def test_many_tasks_under_another_name_are_refused(name, ids, order):
    config, table = later(order=order), TABLE.drop(columns="shop").assign(**{name: ids})
    with pytest.raises(TaskwiseError, match=f"{name!r} seems to name 6 tasks. Rename it to 'shop'"):
        read(table, config, training=False)
    assert name in config.inputs.queries(table, config).misnamed_tasks


def test_one_task_needs_no_task_column():
    config = later(TABLE.assign(shop=np.repeat(np.arange(6), 12)))
    rows = TABLE[:12].drop(columns="shop")
    rows = rows.assign(
        shop_id=7, row_id=range(12), weather=["sun", "rain"] * 6, stars=[1, 2, 3] * 4, tags=[["a"]] * 12
    )
    assert len(read(rows, config, training=False).units) == 1


def test_a_task_called_na_is_known_by_itself():
    config = later(TABLE.assign(shop=np.repeat(["ZA", "NA", "BW", "DE", "FR", "US"], 12)))
    assert list(read(TABLE[:12].assign(shop="NA"), config, training=False).units) == ["NA"]


@pytest.mark.parametrize(
    "values",
    [
        ["sqrt", 0.5, 1.0, 1e-5],
        ["64,64", "128,64", "256", "128,128"],
        pd.Categorical([0.5, 1.0, 2.0, 2.5]),
        pd.Categorical(
            pd.to_datetime(["2024-01-01 00:00", "2024-01-01 12:00", "2024-01-02 00:00", "2024-01-03 00:00"])
        ),
    ],
    ids=["mixed", "lists", "numbers", "times"],
)
def test_a_category_s_key_depends_on_its_own_cell_in_every_reader(values, tmp_path):
    table = TABLE.assign(kind=pd.Series(values).take(np.arange(72) % 4).array)
    config, rows = later(table), table[:4]
    together = features(config, rows)
    assert config.inputs.columns[-1].type == "category"
    assert (together[:, -4:] > 0).sum(0).tolist() == [1, 1, 1, 1]
    for row in range(4):
        alone = rows[row : row + 1]
        alone.to_csv(tmp_path / "a.csv", index=False)
        alone.to_csv(tmp_path / "b.csv", index=False, sep=";", decimal=",")
        alone.to_excel(tmp_path / "c.xlsx", index=False)
        for given in (alone, *tmp_path.iterdir()):
            np.testing.assert_array_equal(features(config, given)[0], together[row], str(given))


@pytest.mark.parametrize("slip", ["radio.", "ｒａｄｉｏ", " RADIO"])
def test_a_slip_in_a_category_s_spelling_changes_nothing(slip):
    clean = TABLE.assign(advert=["radio", "radio", "flyer"] * 24)
    slipped = clean.assign(advert=[slip, *clean["advert"][1:]])
    for table in (clean, slipped):
        np.testing.assert_array_equal(features(later(table), slipped), features(later(clean), clean))


def test_a_category_has_no_say_in_the_decimal_mark():
    config = later(TABLE.assign(kind=["1,5", "2,5"] * 36), categorical=["kind"])
    rows = TABLE[:1].assign(kind="1,5")
    np.testing.assert_array_equal(
        features(config, rows.assign(price="1.250")), features(config, rows.assign(price=1.25))
    )


@pytest.mark.parametrize("hours", [12, 48])
def test_durations_are_numbers_whether_or_not_they_are_whole_days(hours, tmp_path):
    table = TABLE.assign(wait=pd.to_timedelta(hours * (np.arange(72) - 10), "h"))
    table.to_csv(tmp_path / "table.csv", index=False)
    asked = TABLE[:3].assign(wait=pd.to_timedelta([24, -6, 36], "h"))
    for given in (table, tmp_path / "table.csv"):
        config = later(given)
        one_by_one = np.array([features(config, asked[row : row + 1])[0, -1] for row in range(3)])
        assert one_by_one == pytest.approx(
            (np.array([24, -6, 36]) / hours - 25.5) / np.arange(72).std(), 1e-5
        )


def test_half_an_emoji_is_a_question_mark(tmp_path):
    (path := tmp_path / "rows.jsonl").write_text(json.dumps({"note": "late \ud83d", "mood": "😀"}))
    assert read_table(path).to_numpy().tolist() == [["late ?", "😀"]]


def upgraded(column, **data):
    """The format and the settings of a run that format 2 stored with this one column."""
    table = {"kind": "table", "columns": [column], "dialect": {}}
    model = {"preprocessing": {"inputs": table}, "split": {"train": []}, "config": {"data": ROLES | data}}
    tables.upgrade(model, 2)
    return TableFormat.model_validate(table), DataConfig(**model["config"]["data"])


def test_the_keys_of_an_earlier_format_are_rewritten():
    table, _ = upgraded(
        {"name": "kind", "type": "category", "shares": {"sqrt": 0.5, "1.0": 0.3, "1e-05": 0.2}}
    )
    assert table.encode(pd.DataFrame({"kind": ["sqrt", 1.0, 1e-5]})).rows.argmax(1).tolist() == [0, 1, 2]


def test_an_earlier_format_s_training_table_is_read_as_it_was():
    table, config = upgraded({"name": "term", "type": "category", "shares": {"2020 q1": 0.5, "2020 q2": 0.5}})
    rows = TWO_PRODUCTS.assign(term=["2020 Q1", "2020 Q2"] * 72)
    coded = read(rows.assign(month=rows["month"].dt.strftime("%Y%m")), config)
    assert (coded.times[0], table.encode(coded.inputs).rows[:2].argmax(1).tolist()) == (202001, [0, 1])
    zoned = read(rows.assign(month=rows["month"].dt.tz_localize("Asia/Tokyo")), config)
    assert zoned.times[0] == 18262 - 9 / 24


def test_a_run_of_an_earlier_format_knows_its_own_dated_table():
    folder = Path(__file__).parents[2] / "stored" / "2"
    stored = json.loads((folder / "forecast-run" / "run.json").read_text())
    table = make_table(12, 12).assign(
        date=np.tile(pd.date_range("2024-01-01", periods=12, freq="W", unit="us"), 12)
    )
    config = taskwise.load(folder / "forecast-run")._record.trained.reading()
    assert fingerprint(read(table[:120], config)) == stored["data"]["fingerprint"]
