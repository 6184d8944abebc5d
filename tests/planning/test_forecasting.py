"""`forecast`, from a history to the next periods."""

import io
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from made_series import NOISE, SALES, cut, make_series, misses

import taskwise
from taskwise import TaskwiseError, TaskwiseWarning

PAST, FUTURE = cut(make_series(8), 6)
UNTUNED = {"training.steps": 0}


def test_the_command_writes_the_users_spelling_with_quantiles_a_plot_and_a_model(cli, tmp_path):
    table = PAST.assign(
        month=PAST["month"].dt.strftime("%b %Y"), shop="=" + PAST["shop"], note=range(len(PAST))
    )
    table.to_csv(tmp_path / "history.csv", index=False, sep=";", decimal=",")
    flags = [word for name, value in SALES.items() for word in (f"--{name}", value)]
    files = ["--plot", tmp_path / "plot.png", "--save", tmp_path / "model"]
    ended = cli("forecast", tmp_path / "history.csv", *flags, "--horizon", 6, "--quantile", 0.99, *files)
    said = pd.read_csv(io.StringIO(ended.out))
    assert list(said) == ["shop", "month", "prediction", "lower", "upper", "median", "quantile_99"]
    assert said.loc[0, ["shop", "month"]].tolist() == ["'=shop0", "Jul 2023"]
    assert misses(said["prediction"], FUTURE).max() < 2 * NOISE
    assert (said[["lower", "median", "upper", "quantile_99"]].diff(axis=1).iloc[:, 1:] > 0).all(axis=None)
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    again = pd.read_csv(io.StringIO(cli("predict", tmp_path / "model", "--horizon", 6).out))
    np.testing.assert_allclose(again["upper"], said["upper"], rtol=1e-5)
    assert "already exists" in cli("forecast", tmp_path / "history.csv", *flags, "--horizon", 6, *files).err


def test_totals_over_groups_add_up_and_keys_keep_their_types():
    number = PAST["shop"].str[4:].astype(int)
    table = PAST.assign(shop=number % 4, line=number // 4, state=np.where(number % 4 < 2, "north", "south"))
    table.loc[[1, 54], "state"] = " North"
    options = SALES | {"task": ["shop", "line"], "horizon": 6, "set": UNTUNED}
    rows, totals = (taskwise.forecast(table, **options, total_by=by) for by in ((), "state"))
    assert rows[["shop", "line"]].dtypes.tolist() == [int, int] and "state" not in rows
    sums = rows.groupby(rows["shop"] // 2)[["prediction", "lower", "upper"]].sum()
    np.testing.assert_allclose(totals["prediction"], sums["prediction"])
    assert (totals["lower"] > sums["lower"]).all() and (totals["upper"] < sums["upper"]).all()
    with pytest.raises(TaskwiseError, match="Did you mean 'state'"):
        taskwise.forecast(table, **options, total_by="stat")
    with pytest.raises(TaskwiseError, match="changes within a series"):
        taskwise.forecast(table.assign(week=table.index), **options, total_by="week")


def test_bad_series_get_a_forecast_and_a_warning_and_spoil_no_other():
    one = PAST[:54]
    bad = {"old": one[:20], "zeros": one.assign(sales=0.0), "new": one[-1:]}
    mistyped = one.assign(shop="typo", month=one["month"].mask(one.index == 53, pd.Timestamp("2032-06-01")))
    table = pd.concat([PAST, mistyped, *(rows.assign(shop=name) for name, rows in bad.items())])
    with pytest.warns(TaskwiseWarning) as caught:
        said = taskwise.forecast(table, **SALES, horizon=6).set_index("shop")
    for ending in ("intervals: old.", "as zero: zeros.", "other series: new."):
        assert any(str(warning.message).endswith(ending) for warning in caught)
    assert misses(said.loc[FUTURE["shop"].unique(), "prediction"], FUTURE).max() < 2 * NOISE
    assert (said.loc["zeros", ["prediction", "upper"]] < 1e-12).all(axis=None)
    assert said.loc["old", "month"].tolist() == FUTURE["month"][:6].tolist()
    widths = (said["upper"] - said["lower"]).groupby("shop").mean()
    assert min(widths["old"], widths["new"]) > 1.3 * widths["shop0"]


@pytest.mark.parametrize("length", [3, 54])
def test_one_series_needs_no_task_column(length):
    said = taskwise.forecast(
        PAST[:54].drop(columns="shop")[-length:], target="sales", order="month", horizon=6
    )
    assert said["month"].tolist() == FUTURE["month"][:6].tolist() and "shop" not in said
    assert misses(said["median"], FUTURE[:6]).max() < (2 * NOISE if length > 12 else 0.5)


def test_rare_counts_get_whole_quantiles_and_an_unbiased_mean():
    rates = np.repeat(np.geomspace(0.1, 1.5, 30), 54)
    table = make_series(30, 54).assign(sales=np.random.default_rng(0).poisson(rates))
    said = taskwise.forecast(table, **SALES, horizon=6, set=UNTUNED)
    assert (said[["lower", "median", "upper"]] % 1 == 0).all(axis=None) and (said["lower"] == 0).all()
    assert said["prediction"].mean() == pytest.approx(rates.mean(), rel=0.15)


def test_receipts_are_refused_and_missing_periods_that_may_mean_zero_are_named():
    receipts = PAST.sample(frac=2, replace=True, random_state=0).assign(sales=np.arange(2.0 * len(PAST)))
    with pytest.raises(TaskwiseError, match="Sum them"):
        taskwise.forecast(receipts, **SALES, horizon=6)
    counts = PAST.assign(sales=np.random.default_rng(0).poisson(1.0, len(PAST))).query("sales > 0")
    restated = pd.concat([counts, counts[:1].assign(sales=9)])
    with pytest.warns(TaskwiseWarning) as caught:
        taskwise.forecast(restated, **SALES, horizon=6, set=UNTUNED)
    for words in ("If they mean zero", "their mean is taken"):
        assert any(words in str(warning.message) for warning in caught)


def test_readings_that_barely_vary_beside_their_size_keep_their_digits():
    readings = PAST[:54].assign(sales=1e9 + np.arange(54) + np.random.default_rng(0).normal(0, 0.2, 54))
    said = taskwise.forecast(readings, **SALES, horizon=3)
    np.testing.assert_allclose(said["prediction"] - 1e9, [54, 55, 56], atol=1)
    assert (said["upper"] - said["lower"]).max() < 5


def test_working_days_follow_their_week():
    days = pd.bdate_range("2024-01-01", periods=125)
    sales = 100 + 30 * (days.day_of_week == 0) + np.random.default_rng(0).normal(0, 2, 125)
    said = taskwise.forecast(
        pd.DataFrame({"day": days, "sales": sales})[:118], target="sales", order="day", horizon=7
    )
    assert said["day"].tolist() == list(days[118:])
    np.testing.assert_allclose(said["prediction"], sales[118:], atol=7)


@pytest.fixture(scope="module")
def priced():
    rng = np.random.default_rng(0)
    price, shop = rng.uniform(1, 2, 360), np.arange(12).repeat(30)
    sales = 100 + 3 * shop - 40 * price + rng.normal(0, 1, 360)
    table = pd.DataFrame({"shop": shop, "month": np.tile(np.arange(30), 12), "price": price, "sales": sales})
    return cut(table, 4)


def test_known_prices_are_used_in_any_order_and_a_missing_row_or_new_series_is_answered(priced):
    past, future = priced
    given = (
        pd.concat([future[1:], future[-4:].assign(shop=99)])
        .drop(columns="sales")
        .sample(frac=1, random_state=0)
    )
    with pytest.warns(TaskwiseWarning, match="lacks 1 rows"):
        said = taskwise.forecast(past, **SALES, horizon=4, future=given, set={"training.steps": 25})
    assert (said["prediction"] - future["sales"])[1:48].abs().mean() < 4  # without prices it is 10
    assert said["shop"][48:].tolist() == [99] * 4 and said["prediction"].between(10, 120).all()


def test_without_combining_the_best_candidate_is_kept_alone(priced):
    run = taskwise.fit(priced[0], **SALES, horizon=4, steps=10, set={"validation.combine": False})
    assert not run.config.blend and "process" in run.config.candidate
    assert np.isfinite(run.adapt(priced[0]).predict_interval(priced[1])).all()


def test_a_future_without_the_column_is_done_without(priced):
    past, future = priced
    with pytest.warns(TaskwiseWarning, match="does without them: price"):
        said = taskwise.forecast(past, **SALES, horizon=4, future=future[["shop", "month"]], set=UNTUNED)
    assert 0.75 < future["sales"].between(said["lower"], said["upper"]).mean() <= 1


@pytest.fixture(scope="module")
def bolt(tmp_path_factory):
    """The smallest Chronos. Another process fetches it, since this one is kept away from hubs."""
    folder = tmp_path_factory.mktemp("bolt")
    name = "amazon/chronos-bolt-tiny"
    code = f"import huggingface_hub as hub; hub.snapshot_download({name!r}, local_dir={str(folder)!r})"
    online = {name: value for name, value in os.environ.items() if name != "HF_HUB_OFFLINE"}
    if subprocess.run([sys.executable, "-c", code], env=online, capture_output=True, check=False).returncode:
        pytest.skip("amazon/chronos-bolt-tiny cannot be downloaded")
    return folder


def test_a_pretrained_forecaster_joins_the_blend_and_is_not_needed_to_predict(bolt, tmp_path):
    import torch
    from chronos import BaseChronosPipeline

    from taskwise.pretrained.chronos import pipeline

    run = taskwise.fit(PAST, **SALES, horizon=6, pretrained=f"hf:{bolt}", set=UNTUNED)
    assert (
        0 < run.config.blend["pretrained"].weight < 0.5 and run.config.blend["pretrained"].prior_weight == 0
    )
    (model := run.adapt(PAST[2:])).save(tmp_path / "model")
    own = BaseChronosPipeline.from_pretrained(bolt).predict_quantiles(
        [torch.tensor(PAST["sales"][2:54].to_numpy()).float()], 6, [0.5]
    )
    np.testing.assert_allclose(
        model._adapted.tensors["fit.pretrained.table"][0, :, 7], own[0].ravel(), rtol=1e-3
    )
    bolt.rename(bolt.with_name("gone"))
    pipeline.cache_clear()
    loaded = taskwise.load(tmp_path / "model")
    assert misses(loaded.predict(FUTURE), FUTURE).max() < 0.12
    assert np.isfinite(loaded.predict_interval(pd.concat([PAST[:3], loaded.future(30)]))).all()
