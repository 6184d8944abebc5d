"""Dask's answers against one process's. The only cluster is one that these tests start on this machine."""

import os
import socket
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from made import QUICK, make_table
from made_series import SALES, cut, make_series

import taskwise
from taskwise import TaskwiseError, TaskwiseWarning
from taskwise.distributed import predicting

STORED = Path(__file__).parents[1] / "stored" / "3"


@pytest.fixture(scope="module")
def run(table_run):
    return taskwise.load(table_run)


@pytest.fixture(scope="module")
def tables():
    """A support whose rows of one task lie in several partitions, and queries with one task that is new."""
    table = make_table(20, 9, seed=1, first=100).sample(frac=1, random_state=0)
    table.loc[7, "price"] = 500
    is_asked = (table.index % 3 == 1) | (table["shop"] == "119")
    return table[~is_asked], table[is_asked].drop(columns="sales")


@pytest.fixture(scope="module")
def address():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, scheduler_kwargs={"dashboard": False}, **options) as cluster:
        yield cluster.scheduler_address


def split(table, count):
    return dd.from_pandas(table, count, sort=False)


def assert_same(answers, expected):
    answers = answers.drop(
        columns=[name for name in answers if name not in expected and answers[name].isna().all()]
    )
    plain = (
        table.astype(object).where(table.notna(), np.nan).infer_objects() for table in (answers, expected)
    )
    pd.testing.assert_frame_equal(
        *plain, check_dtype=False, check_index_type=False, check_like=True, atol=1e-4
    )
    assert answers.index.tolist() == expected.index.tolist()


def test_the_answers_are_one_process_s_in_its_order(run, tables, monkeypatch):
    monkeypatch.setattr(predicting, "ROWS_AT_ONCE", 20)
    support, queries = tables
    typed = queries.assign(shop=queries["shop"].astype(float))  # 100.0 is the task "100"
    lazy = run.predict_partitioned(split(support, 3), split(typed, 2), quantile=0.3, level=[0.5, 0.9])
    with pytest.warns(TaskwiseWarning, match="typical task.*119"):
        answers = lazy.compute()
    assert (lazy.npartitions, list(lazy.dtypes)) == (2, list(answers.dtypes))
    assert answers["problem"].notna().sum() == 1
    assert_same(answers, run.adapt(support).predict_table(typed, quantile=0.3, level=[0.5, 0.9]))


@pytest.mark.parametrize(
    ("name", "options"), [("classes", {"sets": True, "abstain": True}), ("joint", {}), ("forecast", {})]
)
def test_every_kind_of_table_is_partitioned(name, options):
    run, table = taskwise.load(STORED / f"{name}-run"), pd.read_csv(STORED / f"{name}.csv")
    support, queries = table[::2], table[1::2].iloc[:, :-1] if name == "joint" else table[1::2]
    answers = run.predict_partitioned(split(support, 2), split(queries, 2), **options).compute()
    assert_same(answers, run.adapt(support).predict_table(queries, **options))


def test_a_partition_without_support_gets_the_prior_and_says_so(run, tables):
    support, queries = tables
    with pytest.warns(TaskwiseWarning, match="as a typical task: 1"):
        answers = run.predict_partitioned(support.assign(sales=np.nan), queries).compute()
    assert_same(answers, run.adapt().predict_table(queries))


def test_what_cannot_work_is_refused_before_anything_is_computed(run, tables):
    support, queries = tables
    for arguments, options, message in [
        ((support.drop(columns="shop"), queries), {}, "support's rows lack the column shop"),
        ((support, queries.drop(columns="shop")), {}, "queries lack the column shop"),
        ((support.drop(columns="sales"), queries), {}, "no column 'sales'"),
        ((support, queries.drop(columns="price")), {}, "lacks the columns price"),
        ((support, np.zeros((2, 2))), {}, "Cannot partition a ndarray"),
        ((support, queries), {"total_by": "day"}, "no --total-by"),
        ((support, queries), {"sets": True}, "is for classes"),
    ]:
        with pytest.raises(TaskwiseError, match=message):
            run.predict_partitioned(*arguments, **options)
    with pytest.raises(TaskwiseError, match="Only a table"):
        taskwise.fit("sine", steps=1, set=QUICK).predict_partitioned(support, queries)


@pytest.mark.parametrize(
    ("second", "message"), [("cut", "as Parquet"), ("other", "has price"), ("", "no rows")]
)
def test_files_that_are_not_one_table_are_refused(run, tables, second, message, tmp_path):
    support, queries = tables
    (queries if second else queries[:0]).to_parquet(tmp_path / "0.parquet")
    if second:
        content = queries.drop(columns="price").to_parquet()
        (tmp_path / "1.parquet").write_bytes(content[:-9] if second == "cut" else content)
    with pytest.raises(TaskwiseError, match=message):
        run.predict_partitioned(support, tmp_path)


def test_the_command_takes_parquet_and_a_scheduler(run, table_run, tables, address, cli, tmp_path):
    support, queries = tables
    for name, table in (("support", support), ("queries", queries)):
        split(table, 2).to_parquet(tmp_path / name, write_index=False)
    model = run.adapt(tmp_path / "support")
    model.save(tmp_path / "model")
    expected, words = (
        model.predict_table(tmp_path / "queries"),
        [tmp_path / "queries", "--scheduler", address],
    )
    ended = cli(
        "predict", table_run, *words, "--support", tmp_path / "support", "--out", tmp_path / "answers"
    )
    assert ended.code == 0 and "as a typical task: 119" in ended.err
    assert_same(pd.read_parquet(tmp_path / "answers"), expected)
    assert cli("predict", tmp_path / "model", *words, "--out", tmp_path / "answers.csv").code == 0
    assert_same(pd.read_csv(tmp_path / "answers.csv", dtype={"shop": str}), expected)


def test_the_forecast_command_takes_them_too(address, cli, tmp_path):
    past, future = cut(make_series(6, 48), 2)
    split(past, 2).to_parquet(tmp_path / "history", write_index=False)
    flags = [word for name, value in SALES.items() for word in (f"--{name}", value)]
    flags += ["--horizon", 2, "--set", "training.steps=0", "--out", tmp_path / "next"]
    assert cli("forecast", tmp_path / "history", *flags, "--scheduler", address).code == 0
    both = future.merge(pd.read_parquet(tmp_path / "next"), on=["shop", "month"], validate="1:1")
    np.testing.assert_allclose(both["prediction"], future["sales"], rtol=0.2)


def test_a_worker_that_dies_midway_changes_no_answer(run, tables, address, tmp_path):
    def die_once(part, marker, partition_info=None):
        if partition_info["number"] == 2 and not marker.exists():
            marker.touch()
            os._exit(1)
        return part

    support, queries = tables
    lazy = run.predict_partitioned(split(support, 3), split(queries, 3))
    with Client(address):
        answers = lazy.map_partitions(die_once, tmp_path / "died", meta=lazy).compute()
    assert (tmp_path / "died").exists()
    assert_same(answers, run.adapt(support).predict_table(queries))


def test_an_address_without_a_scheduler_is_named(table_run, table_file, cli, monkeypatch):
    monkeypatch.setattr("taskwise.distributed.cluster._SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))  # this test's own port, on which nothing listens
        ended = cli("predict", table_run, table_file, "--scheduler", f"127.0.0.1:{silent.getsockname()[1]}")
    assert ended.code == 2 and "No Dask scheduler answers" in ended.err
