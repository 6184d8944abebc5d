"""`forecast` on a Dask frame against the same call on a pandas one."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from made_series import SALES, cut, make_series

import taskwise
from taskwise import TaskwiseError
from taskwise.planning import forecasting, survey

OPTIONS = SALES | {"horizon": 3, "quantile": 0.99, "set": {"training.steps": 0}}


@pytest.fixture
def one_fit(monkeypatch):
    """Fit once, and see to it that any later fit is given the same rows and settings."""
    calls, real = [], forecasting.fit

    def fit(series, **options):
        calls.append((series.labels.tolist(), options, calls[0][2] if calls else real(series, **options)))
        assert calls[-1][:2] == calls[0][:2]
        return calls[0][2]

    monkeypatch.setattr(forecasting, "fit", fit)


def assert_same(lazy, expected):
    answers = lazy.compute()
    assert list(lazy.dtypes) == list(answers.dtypes) and answers.pop("problem").isna().all()
    tables = (table.sort_values(["shop", "month"], ignore_index=True) for table in (answers, expected))
    pd.testing.assert_frame_equal(*tables, check_dtype=False, rtol=1e-4)


def test_a_sample_is_fitted_on_and_stale_series_get_the_common_periods(one_fit, monkeypatch):
    monkeypatch.setattr(survey, "_MOST_SERIES", 6)
    past = make_series(10, 36).sample(frac=1, random_state=0)
    past = past[(past["shop"] != "shop3") | (past["month"] < "2021-06")].assign(region="north")
    lazy = taskwise.forecast(dd.from_pandas(past, 3, sort=False), **OPTIONS)
    assert_same(lazy, taskwise.forecast(past, **OPTIONS))


def test_the_future_is_shared_out_with_its_series_and_may_name_new_ones(one_fit):
    table = make_series(6, 30).assign(price=np.random.default_rng(0).uniform(1, 2, 180))
    past, future = cut(table.assign(sales=table["sales"] / table["price"]), 3)
    future = future.drop(columns="sales").replace({"shop": {"shop2": "opening"}})
    lazy = taskwise.forecast(dd.from_pandas(past, 2), future=dd.from_pandas(future, 2), **OPTIONS)
    assert_same(lazy, taskwise.forecast(past, future=future, **OPTIONS))


def test_what_needs_every_series_or_is_not_there_is_refused():
    history = dd.from_pandas(make_series(2, 5), 2)
    for given, changes, message in [
        (history, {"total_by": "month"}, "need all series in one process"),
        (history, {"order": "week"}, "no column 'week'"),
        (history[history["sales"] < 0], {}, "no row that names a series"),
    ]:
        with pytest.raises(TaskwiseError, match=message):
            taskwise.forecast(given, **OPTIONS | changes)
