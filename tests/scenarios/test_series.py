"""Series are forecast from their own histories, at any scale, and scored as a planner would."""

import json

import numpy as np
import pandas as pd
import pytest
from made_series import NOISE, SALES, cut, make_series, misses

import taskwise
from taskwise import TaskwiseError, TaskwiseWarning
from taskwise.config import Config, DataConfig
from taskwise.data.reading import read
from taskwise.scenarios import Series
from taskwise.scenarios.calendar import calendar_settings, horizon_settings

PAST, FUTURE = cut(make_series())


@pytest.fixture(scope="module")
def run():
    return taskwise.fit(PAST, **SALES, horizon=12)


@pytest.fixture(scope="module")
def model(run):
    return run.adapt(PAST)


def test_every_size_of_series_is_forecast_near_its_noise_and_covered(model):
    answer = model.predict_distribution(FUTURE)
    assert misses(answer.mean, FUTURE).max() < 2 * NOISE
    low, high = answer.quantile([0.05, 0.95]).T
    assert 0.84 < FUTURE["sales"].between(low, high).mean() < 0.98
    np.testing.assert_allclose(answer.cdf(high), 0.95, atol=1e-3)
    np.testing.assert_allclose(answer.sample(2000).mean(0), answer.mean, rtol=0.01)
    low, high = answer.total(FUTURE["shop"]).quantile([0.05, 0.95]).T
    assert FUTURE.groupby("shop")["sales"].sum().between(low, high).mean() > 0.75


def test_a_new_series_of_three_rows_borrows_the_others_season(run):
    past, future = cut(make_series(seed=1))
    predictions = run.adapt(past.groupby("shop").tail(3)).predict(future)
    flat = future["shop"].map(past.groupby("shop").tail(3).groupby("shop")["sales"].mean())
    assert misses(predictions, future).mean() < 0.5 * misses(flat, future).mean()


def test_a_series_is_forecast_alike_whatever_else_is_there_and_after_an_update(run, model, tmp_path):
    one, asked = PAST[PAST["shop"] == "shop3"], FUTURE[FUTURE["shop"] == "shop3"]
    run.adapt(one[:30].sample(frac=1, random_state=0)).update(one[30:]).save(tmp_path / "model")
    bounds = taskwise.load(tmp_path / "model").predict_interval(asked)
    np.testing.assert_allclose(bounds, model.predict_interval(asked), rtol=1e-4)


def test_a_gap_in_the_past_is_filled_in(run):
    missing = PAST["month"] == "2021-12-01"
    assert misses(run.adapt(PAST[~missing]).predict(PAST[missing]), PAST[missing]).mean() < 2 * NOISE


def test_the_future_is_the_next_periods_of_every_series(model, run, cli, tmp_path):
    pd.testing.assert_frame_equal(model.future(12), FUTURE[["shop", "month"]], check_dtype=False)
    model.save(tmp_path / "model")
    lines = cli("predict", tmp_path / "model", "--horizon", 2, "--total-by", "month").out.splitlines()
    assert [line[:10] for line in lines[1:]] == ["2023-01-01", "2023-02-01"]
    assert "either the INPUTS" in cli("predict", tmp_path / "model").err
    with pytest.raises(TaskwiseError, match="no series to continue"):
        run.adapt().future(3)


def test_the_backtest_equals_one_by_hand_and_judges_against_last_season(run):
    result, wide = run.evaluate(), PAST.pivot(index="month", columns="shop", values="sales")
    by_hand = []
    for fold in run._record.folds:
        for origin in fold.scenario.origins:
            count = int((wide.index <= pd.Timestamp(origin, unit="D")).sum())
            past, future = wide[fold.split.test][:count], wide[fold.split.test][count : count + 12]
            by_hand += list((future - past[-12:].to_numpy()).abs().mean() / past.diff(12).abs().mean())
    scores = result.backtest.scores
    assert scores["last season's value"].mase == pytest.approx(np.mean(by_hand), rel=1e-3)
    assert scores["taskwise"].mase < scores["last season's value"].mase < scores["plain smoothing"].mase
    assert "helped" in result.verdict and "last season's value" in result.verdict
    assert len(json.loads(json.dumps(result.to_dict(), allow_nan=False))["backtest"]["by_horizon"]) == 6


def test_a_method_that_loses_to_last_season_is_told_so():
    table = make_series(9).assign(
        sales=lambda rows: rows["sales"] / rows.groupby("shop")["sales"].transform("mean")
    )
    run = taskwise.fit(table, **SALES, horizon=12, learner="ridge", steps=10, set={"data.folds": 3})
    assert "did not help" in run.evaluate(episodes=30).verdict


def test_an_explanation_names_the_season_and_the_trend_and_adds_up(run):
    steps = np.arange(48)
    made = {"rising": 50 + 2.0 * steps, "seasonal": 50 + 20 * np.cos(steps * np.pi / 6)}
    noise = np.random.default_rng(0).normal(0, 1, 48)
    table = pd.concat(PAST[:48].assign(shop=name, sales=values + noise) for name, values in made.items())
    model = run.adapt(table)
    tasks = model.explain().tasks.set_index("task")
    assert (
        tasks.loc["rising", "trend"] == pytest.approx(24, rel=0.2) and "rises" in tasks.loc["rising", "words"]
    )
    assert (
        tasks.loc["seasonal", "swing"] == pytest.approx(40, rel=0.1)
        and "swings" in tasks.loc["seasonal", "words"]
    )
    rows = model.explain(future := model.future(6)).rows
    np.testing.assert_allclose(rows[["level", "trend", "season", "other"]].sum(axis=1), model.predict(future))
    assert (rows["other"].abs() < 0.02 * rows["prediction"]).all()


def test_reports_show_the_backtest_and_keep_names_as_text(run, model, tmp_path):
    page = taskwise.write_report(run, out=tmp_path / "run.html").read_text()
    assert "The worst misses" in page and "plain smoothing" in page
    odd = run.adapt(PAST[:48].assign(shop="<b>$x_$"))
    page = taskwise.write_report(odd, data=odd.future(3), out=tmp_path / "model.html").read_text()
    assert "&lt;b&gt;$x_$" in page and "Its level is" in page


def settings_for(times, values=None):
    values = np.random.default_rng(0).normal(size=(8, len(times))) if values is None else values
    table = pd.DataFrame(
        {"shop": np.arange(8).repeat(len(times)), "month": list(times) * 8, "sales": values.ravel()}
    )
    config = DataConfig(**SALES, forecast=True)
    return read(table, config), config


@pytest.mark.parametrize(
    ("frequency", "seasons", "days"),
    [
        ("YS", [], 1096),
        ("QE", [4], 275),
        ("MS", [12], 92),
        ("W", [52], 21),
        ("B", [7, 365], 5),
        ("h", [24, 168], 0.125),
    ],
)
def test_dates_give_the_seasons_and_the_length_of_three_periods(frequency, seasons, days):
    data, config = settings_for(pd.date_range("2001-01-01", periods=30, freq=frequency))
    assert calendar_settings(data, config)["data.seasons"] == seasons
    assert horizon_settings(data, config, 3)["data.horizon"] == pytest.approx(
        days, abs=1.01 * (days > 50) + 1e-6
    )


def test_steps_follow_the_local_clock_through_both_of_its_changes():
    hours = pd.date_range("2024-03-09", "2024-11-05", freq="h", tz="America/New_York")
    data, config = settings_for(hours)
    config = Config(data=config.model_copy(update={"seasons": [24, 168], "horizon": 1.0}))
    steps = Series.split(data, config).final.scenario.numbered(data.times[: len(hours)])
    np.testing.assert_array_equal((steps - steps[0]) % 24, hours.hour)


@pytest.mark.parametrize("length", [0, 5, 12, 52])
def test_a_season_is_found_among_plain_numbers_and_none_in_a_random_walk(length):
    rng, steps = np.random.default_rng(length), np.arange(160)
    values = rng.normal(size=(8, 160)).cumsum(1) * 0.3 + rng.normal(size=(8, 160)) * 0.3
    values += 3 * np.sin(2 * np.pi * steps / length) + 2 * (steps % length == 0) if length else 0
    assert calendar_settings(*settings_for(steps + 100, values))["data.seasons"] == [length] * bool(length)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 0}, "whole number"),
        ({"horizon": 1.5}, "whole number"),
        ({"horizon": 3, "forecast": False}, "Give one of them"),
        ({"horizon": 3, "set": {"data.horizon": 90}}, "Give one of them"),
        ({"horizon": 3, "order": None}, "--order"),
        ({"horizon": 3, "pretrained": "chronos"}, "takes hf:NAME"),
        ({"horizon": 3, "pretrained": "hf:nobody/nothing"}, "Check the name and the connection"),
        ({"horizon": 3, "pretrained": "hf:x/y", "learner": "ridge"}, "name no other method"),
    ],
)
def test_what_cannot_be_done_is_refused(options, message):
    with pytest.raises(TaskwiseError, match=message):
        taskwise.fit(PAST[:144], **SALES | options)


def test_a_horizon_longer_than_the_history_is_tested_as_far_as_it_can_be():
    short = PAST.groupby("shop").tail(14)
    with pytest.warns(TaskwiseWarning, match="long for a history of 14"):
        model = taskwise.fit(short, **SALES, horizon=24).adapt(short)
    with pytest.warns(TaskwiseWarning, match="further than this forecast was tested"):
        assert misses(model.predict(FUTURE), FUTURE).mean() < 0.15
