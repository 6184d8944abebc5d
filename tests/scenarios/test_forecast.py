"""A forecast is scored and calibrated on times that its training never saw."""

import numpy as np
import pandas as pd
import pytest
from made import QUICK
from served import served

import taskwise
from taskwise import TaskwiseError, TaskwiseWarning
from taskwise.config import DataConfig, EpisodeConfig
from taskwise.data.reading import read
from taskwise.defaults.candidates import candidates
from taskwise.fitting.preparing import prepare

SHOPS = {"task": "shop", "target": "sales", "order": "week"}


def walks(shops=30, weeks=40, seed=0):
    """Each shop's sales are a random walk around a trend of one a week."""
    sales = np.random.default_rng(seed).normal(1, 1, (shops, weeks)).cumsum(1) - 20
    shop, week = np.indices(sales.shape).reshape(2, -1)
    return pd.DataFrame({"shop": shop, "week": week, "sales": sales.ravel()})


@pytest.fixture(scope="module")
def run():
    settings = {"data.folds": 3, "validation.episodes": 30, "validation.calibration_episodes": 100}
    return taskwise.fit(walks(), **SHOPS, forecast=True, learner="ridge", steps=100, set=settings)


def test_no_row_of_any_task_after_an_origin_is_trained_on_and_no_query_is_before_it():
    table = walks().query("shop > 3 or week > 25")  # some shops open late
    data = read(table, DataConfig(**SHOPS))
    given = {f"data.{key}": value for key, value in SHOPS.items()} | {"data.forecast": True}
    folds = prepare(data, next(iter(candidates(data, given).values()))).folds
    assert len({fold.pools.scenario.origin for fold in folds}) >= 3
    for fold in folds:
        origin, train, val = fold.pools.scenario.origin, fold.pools.train, fold.pools.val
        assert data.times[train.used].max() == origin
        assert fold.preprocessing.targets.scale == pytest.approx(data.labels[train.used].std(), abs=0.05)
        episodes = fold.pools.scenario.episodes(val, EpisodeConfig(), 0, "test")(np.arange(50))
        support, query = (data.times[side.inputs] for side in (episodes.support, episodes.query))
        assert query[episodes.query.mask].min() == origin + 1
        assert (query > support.max(1, keepdims=True))[episodes.query.mask].all()
        assert (support.max(1) >= origin).all()


def test_intervals_widen_with_the_horizon_and_hold_afterwards(run):
    future = walks(300, 50, seed=1)
    model, asked = run.adapt(future[future["week"].between(35, 39)]), future[future["week"] > 39]
    low, high = model.predict_interval(asked).T
    widths = pd.Series(high - low).groupby(asked["week"].to_numpy()).mean()
    assert widths.is_monotonic_increasing
    assert widths.iloc[-1] > 1.5 * widths.iloc[0]
    assert 0.82 < asked["sales"].between(low, high).mean() < 0.97
    result = run.evaluate(episodes=200, shots=5)
    assert np.sqrt(((model.predict(asked) - asked["sales"]) ** 2).mean()) == pytest.approx(
        result.mean, rel=0.25
    )
    errors = [group.rmse for group in result.coverage if group.by == "horizon"]
    assert len(errors) == 3
    assert errors == sorted(errors)


def test_a_trend_goes_on_and_an_untested_horizon_is_said(run):
    with pytest.warns(TaskwiseWarning, match="further than this forecast was tested"):
        near, far = run.adapt(walks(1)).predict(pd.DataFrame({"week": [100, 200]}))
    assert far - near > 50


def test_an_update_starts_the_horizon_again_and_the_graph_agrees(run, tmp_path):
    table, asked = walks(2, 46), pd.DataFrame({"shop": [0, 1, 1], "week": [46, 46, 48]})
    old = run.adapt(table[table["week"].between(30, 39)])
    old.update(table.query("week > 39 and shop == 0")).save(tmp_path / "model")
    model = taskwise.load(tmp_path / "model")
    bounds = model.predict_interval(asked)
    assert np.ptp(bounds[0]) < 0.8 * np.ptp(bounds[1])
    model.export(tmp_path / "model.onnx")
    outputs = served(tmp_path / "model.onnx", asked)
    np.testing.assert_allclose(np.column_stack([outputs["lower"], outputs["upper"]]), bounds, atol=1e-3)


def test_dates_are_a_calendar_by_default_and_give_seasons(tmp_path):
    days = pd.date_range("2024-01-01", periods=77)
    table = pd.DataFrame({"shop": np.repeat(np.arange(9), 77), "day": np.tile(days, 9)})
    table["sales"] = table["shop"] - 10 * (table["day"].dt.day_of_week == 6)
    past, future = table[table["day"] < days[70]], table[table["day"] >= days[70]]
    options = {"task": "shop", "target": "sales", "order": "day", "learner": "ridge", "steps": 100}
    run = taskwise.fit(past, **options, set=QUICK | {"data.folds": 3})
    assert run.config.data.forecast
    model = run.adapt(past)
    np.testing.assert_allclose(model.predict(future), future["sales"], atol=1)
    model.export(tmp_path / "model.onnx")
    outputs = served(tmp_path / "model.onnx", future)
    np.testing.assert_allclose(outputs["prediction"], model.predict(future), atol=1e-3)


def test_rows_of_times_that_training_saw_are_scored_from_a_past_origin(run):
    new = walks(20, seed=2).assign(shop=lambda table: table["shop"] + 50)
    origin = run._record.folds[-1].scenario.origin
    later = new.assign(sales=new["sales"] + 100 * (new["week"] > origin))
    assert run.evaluate(new, episodes=20).mean < 10 < 50 < run.evaluate(later, episodes=20).mean
    with pytest.raises(TaskwiseError, match="Training saw every time"):
        run.evaluate(new[new["week"] < 10])


def test_a_forecast_is_scored_with_the_whole_history_unless_shots_are_given(run):
    whole, few = run.evaluate(episodes=30), run.evaluate(episodes=30, shots=5)
    assert "whole-history" in whole.setting and "5-shot" in few.setting
    assert whole.baselines["support mean"].mean > 1.5 * few.baselines["support mean"].mean  # it lags a trend


def test_the_horizon_widens_every_kind_of_answer_when_the_order_is_no_input(tmp_path):
    table = walks(20, 36).assign(price=np.random.default_rng(1).normal(size=720))
    past, asked = table[table["week"] < 30], table.query("week >= 30 and shop == 0").assign(price=0.0)
    settings = QUICK | {"data.folds": 3, "validation.calibration_episodes": 40}
    run = taskwise.fit(past, **SHOPS, drop="week", forecast=True, learner="ridge", steps=30, set=settings)
    model = run.adapt(past)
    bounds = model.predict_interval(asked)
    assert (np.diff(np.ptp(bounds, axis=1)) > 0).all()
    suggested = model.suggest_table(asked.assign(price=range(6)), count=6)
    expected = model.predict_interval(asked.assign(price=range(6)))[suggested.index]
    np.testing.assert_allclose(suggested[["lower", "upper"]], expected)
    model.export(tmp_path / "model.onnx")
    outputs = served(tmp_path / "model.onnx", asked)
    np.testing.assert_allclose(np.column_stack([outputs["lower"], outputs["upper"]]), bounds, atol=1e-3)
    for use in (model.predict, run.adapt):
        with pytest.raises(TaskwiseError, match="Add the column 'week'"):
            use(asked.drop(columns="week"))


def test_a_row_without_a_time_gets_no_number_and_spoils_no_other(run):
    history, asked = walks(2), pd.DataFrame({"shop": [0, 0, 1], "week": [41, np.nan, 42]})
    model = run.adapt(pd.concat([history, pd.DataFrame({"shop": [0], "sales": [30.0]})]))
    table = model.predict_table(asked)
    assert table["prediction"].isna().tolist() == table["problem"].notna().tolist() == [False, True, False]
    assert "'week' is empty" in table["problem"][1]
    with pytest.warns(TaskwiseWarning, match="no number"):
        np.testing.assert_array_equal(model.predict(asked), table["prediction"])
    np.testing.assert_allclose(run.adapt(history).predict(asked.dropna()), table["prediction"].dropna())


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (walks(weeks=2), {}, "takes 3 distinct times"),
        (walks(), {"set": {"data.horizon": 39}, "weight": "ones"}, "too little history"),
        (walks(), {"order": None}, "--order"),
    ],
)
def test_a_forecast_that_cannot_be_tested_is_refused(table, options, message):
    with pytest.raises(TaskwiseError, match=message):
        taskwise.fit(table.assign(ones=1), forecast=True, steps=1, **SHOPS | options)


def test_years_are_a_calendar_without_being_told_and_a_flag_overrides_that():
    table = walks(8, 10).assign(week=lambda table: table["week"] + 1990)
    for flag, kind in ((None, "series"), (False, "own clock")):
        run = taskwise.fit(table, learner="ridge", steps=1, set=QUICK, **SHOPS, forecast=flag)
        assert run._record.trained.scenario.kind == kind
