"""What training learned of a table holds for later ones, and nothing in either is passed over in silence."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from made import QUICK, make_table

import taskwise
from taskwise import TaskwiseError, TaskwiseWarning
from taskwise.api.checking import check

TABLE = make_table(tasks=12, rows=10)
ROLES = {"task": "shop", "target": "sales"}
SETTINGS = QUICK | {"data.folds": 0, "validation.calibration_episodes": 0}


def fit(table, settings=None, steps=1, **options):
    return taskwise.fit(
        table, **ROLES, learner="ridge", steps=steps, set=SETTINGS | (settings or {}), **options
    )


def saved(table, path, **options):
    table.to_csv(path, index=False, **options)
    return path


def kinds(run):
    return {column.name: column.type for column in run._record.trained.format.columns}


def said(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call()
    return {str(warning.message) for warning in caught if warning.category is TaskwiseWarning}


@pytest.fixture(scope="module")
def run():
    return fit(TABLE)


@pytest.fixture(scope="module")
def model(run):
    return run.adapt(TABLE)


def test_the_decimal_mark_is_stored_and_each_later_file_may_have_its_own(tmp_path):
    fit(saved(TABLE, tmp_path / "train.csv", sep=";", decimal=",")).adapt(TABLE).save(tmp_path / "model")
    model = taskwise.load(tmp_path / "model")
    (tmp_path / "a.csv").write_text('shop,price,day\n001,"1,250",weekday\n')
    (tmp_path / "b.csv").write_text("shop,day,price\n001,weekday,1.25\n")
    expected = model.predict(TABLE.iloc[:1].assign(shop="001", price=1.25, day="weekday"))
    assert model.predict([tmp_path / "a.csv", tmp_path / "b.csv"]) == pytest.approx([*expected] * 2)


def test_the_order_of_dates_is_stored():
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(len(TABLE)), "D")
    table = TABLE.assign(date=dates.strftime("%d/%m/%Y"))
    model, row = fit(table).adapt(table), TABLE.iloc[:1]
    right, wrong = (model.predict(row.assign(date=date)) for date in ("2024-02-01", "2024-01-02"))
    assert model.predict(row.assign(date="01/02/2024")) == right != wrong


def test_a_frame_s_own_csv_gives_the_frame_s_predictions(tmp_path):
    random = np.random.default_rng(0)
    table = TABLE.assign(
        open=TABLE["day"] == "weekend",
        region=pd.Categorical(random.choice([3, 10, 20], len(TABLE))),
        weight=[f"{value} kg" for value in random.integers(60, 90, len(TABLE))],
        time=[f"{hour}:15" for hour in random.integers(8, 20, len(TABLE))],
    )
    run = fit(table)
    assert [kinds(run)[name] for name in ("region", "weight", "time")] == ["category", "number", "number"]
    model = run.adapt(table)
    np.testing.assert_allclose(model.predict(saved(table, tmp_path / "own.csv")), model.predict(table))
    with pytest.raises(TaskwiseError, match="numbers in kg"):
        model.predict(table.assign(weight="150 lb"))


def test_the_target_s_unit_is_stored_too():
    run = fit(TABLE.assign(sales=TABLE["sales"].astype(str) + " kg"))
    with pytest.raises(TaskwiseError, match="numbers in kg"):
        run.adapt(TABLE.assign(sales="110 lb"))


def test_a_categorical_target_of_integers_names_classes():
    table = TABLE.assign(sales=pd.Categorical(np.arange(len(TABLE)) % 3))
    assert fit(table).adapt(table).classes_.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.Table.from_pandas, lambda t: pl.from_pandas(t).lazy()]
)
def test_other_libraries_frames_are_read_by_name(model, convert):
    turned = convert(TABLE[TABLE.columns[::-1]])
    np.testing.assert_allclose(model.predict(turned), model.predict(TABLE))
    np.testing.assert_allclose(fit(convert(TABLE)).adapt(turned).predict(TABLE), model.predict(TABLE))


def test_the_task_may_be_in_the_index(run, model):
    indexed = TABLE.set_index("shop")
    np.testing.assert_allclose(run.adapt(indexed).predict(indexed), model.predict(TABLE))


def test_a_column_that_the_run_does_not_know_is_named(run):
    assert said(lambda: run.adapt(TABLE.assign(extra=1))) == {"The run does not use these columns: extra."}


def test_an_empty_query_row_gets_an_answer_in_its_place(model, tmp_path):
    rows = TABLE.iloc[:4].copy()
    rows.iloc[1] = np.nan
    answers = model.predict(saved(rows, tmp_path / "rows.csv"))
    np.testing.assert_allclose(answers[[0, 2, 3]], model.predict(TABLE.iloc[[0, 2, 3]]))


def test_a_table_whose_inputs_are_all_left_out_is_refused():
    table = TABLE.assign(price=1.0, day=[f"note {number}x{number}" for number in range(len(TABLE))])
    with pytest.raises(TaskwiseError, match="No input is left"):
        fit(table)
    assert kinds(fit(table, drop=["price", "day"])) == {}


def with_cell(column, value, row=17):
    table = TABLE.astype({column: object})
    table.loc[row, column] = value
    return table.infer_objects()


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (with_cell("sales", -999), "Column 'sales' has -999.0 in row 19"),
        (with_cell("price", 9999), "Column 'price' has 9999.0 in row 19"),
        (with_cell("day", "weekend."), "look alike"),
        (with_cell("shop", "nan"), "lack their task, target or order: 19"),
        (TABLE.assign(size=["1", "2", "3", "1", "about 2"] * 24), "'about 2' in row 6 among numbers"),
        (TABLE.assign(country="DE"), "never vary: country"),
        (pd.concat([TABLE, TABLE]), "120 of 240 rows are copies"),
        (pd.concat([TABLE, TABLE.assign(price=TABLE["price"] + 1e-6)]), "rows are copies"),
        (pd.concat([TABLE, TABLE.iloc[:10].assign(shop="new")]), "new repeats 000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_data_check_and_fit_name_the_same_problems(table, words, tmp_path):
    path = saved(table, tmp_path / "table.csv")
    warned = said(lambda: fit(path))
    lines = check(str(path), **ROLES, set=SETTINGS)
    assert {line.removeprefix("Problem: ") for line in lines if line.startswith("Problem")} == warned
    assert words in " ".join(warned)


def test_coarse_rows_that_repeat_by_chance_are_no_problem(tmp_path):
    coarse = make_table(rows=60).drop(columns="price")
    path = saved(coarse.assign(sales=coarse["sales"] > 50), tmp_path / "table.csv")
    assert check(str(path), **ROLES)[-1] == "No problems found."


@pytest.mark.parametrize(("column", "value"), [("sales", 9999), ("sales", 5012), ("price", -999)])
def test_a_wild_value_counts_as_an_empty_cell_in_fit_and_adapt(column, value):
    wild, empty = with_cell(column, value), with_cell(column, np.nan)
    with pytest.warns(TaskwiseWarning, match=f"{value}.0 in row 17"):
        run = fit(wild, steps=5)
    with pytest.warns(TaskwiseWarning, match=f"{value}.0 in row 17"):
        model = run.adapt(wild.iloc[15:20])
    expected = fit(empty, steps=5).adapt(empty.iloc[15:20]).predict(empty.iloc[15:20])
    np.testing.assert_allclose(model.predict(wild.iloc[15:20]), expected)


def test_wild_values_can_be_kept():
    assert not said(lambda: fit(with_cell("sales", 9999), {"data.keep_wild": True}))
