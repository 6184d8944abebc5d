"""A row's weight is its precision in a fit, and its share of a score."""

import numpy as np
import pandas as pd
import pytest
import torch
from made import QUICK, make_table
from served import served
from sklearn.linear_model import LinearRegression

import taskwise
from taskwise import TaskwiseError
from taskwise.fitting.weighing import HeldOutAnswers, blend_weights
from taskwise.likelihoods import Number
from taskwise.solvers.boosting import Binned, grow_tree
from taskwise.solvers.effects import fit_effects
from taskwise.uncertainty.exposure import Exposure

SHOPS = {"task": "shop", "target": "sales", "steps": 30, "set": QUICK | {"data.folds": 3}}


def rates(seed=0, first=0):
    """Half of the rows have a four-hundredth of the exposure, and so twenty times the noise."""
    table, random = make_table(18, 16, seed, first), np.random.default_rng(seed)
    hours = random.choice([400.0, 1.0], len(table))
    return table.assign(hours=hours, sales=table["sales"] + (hours == 1) * random.normal(0, 10, len(table)))


@pytest.fixture(scope="module")
def run():
    return taskwise.fit(rates(), **SHOPS, weight="hours", learner="ridge")


@pytest.mark.parametrize("learner", [None, "ridge"])
def test_weights_keep_noisy_rows_from_spoiling_a_fit(learner):
    support, clean = rates(1, 50).groupby("shop").head(12), make_table(18, 16, 1, 50)

    def error(**options):
        model = taskwise.fit(rates(), **SHOPS, learner=learner, **options).adapt(support)
        return np.sqrt(np.mean((model.predict(clean) - clean["sales"]) ** 2))

    assert error(weight="hours") < 0.6 * error(drop="hours")


def test_the_score_is_weighted_and_the_unit_of_the_weights_does_not_matter(run):
    minutes = taskwise.fit(rates().eval("hours = 60 * hours"), **SHOPS, weight="hours", learner="ridge")
    score = run.evaluate(shots=10, episodes=60)
    assert score.mean == pytest.approx(minutes.evaluate(shots=10, episodes=60).mean, rel=1e-3)
    assert score.mean < 4  # unweighted, the noise alone would be 7


def test_a_weight_of_two_is_a_row_given_twice_and_survives_saving_and_updating(run, tmp_path):
    rows = rates(1, 50)[:6].assign(hours=100.0)
    twice = rows[:1].assign(price=rows["price"][0] + 1e-7, sales=rows["sales"][0] + 1e-7)
    run.adapt(rows[:1].assign(hours=200.0)).save(tmp_path / "model")
    doubled = taskwise.load(tmp_path / "model").update(rows[1:])
    kept = taskwise.fit(
        rates(), **SHOPS | {"set": SHOPS["set"] | {"data.keep_copies": True}}, weight="hours", learner="ridge"
    )
    np.testing.assert_allclose(
        doubled.predict(rows), kept.adapt(pd.concat([rows, twice])).predict(rows), atol=1e-3
    )


def test_the_blend_follows_the_rows_that_count():
    outputs = torch.tensor([[0.0, 3.0], [1.0, 0.0]]).view(2, 1, 2, 1)  # each candidate is right about one row

    def shares(*counts):
        answers = HeldOutAnswers(outputs, torch.zeros(1, 2), torch.tensor([counts]), Number())
        return blend_weights([answers], [True, True], ["usual"] * 2)

    assert shares(1.0, 1.0)[0] < 0.2 < 0.8 < shares(1000.0, 1.0)[0]


def test_a_row_of_weight_zero_has_no_effect(run):
    rows = rates(1, 50)[:6]
    idle = pd.concat([rows, rows[:1].assign(hours=0.0, sales=70.0)])
    np.testing.assert_array_equal(run.adapt(idle).predict(rows), run.adapt(rows).predict(rows))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.assign(hours=-2.0), "'hours' has '-2.0' in row 0, where a weight belongs"),
        (lambda rows: rows.assign(hours=np.nan), "where a weight belongs"),
        (lambda rows: rows.assign(hours=0), "Every weight"),
        (lambda rows: rows.drop(columns="hours"), "no column 'hours'"),
    ],
)
def test_bad_weights_are_refused(run, change, message):
    with pytest.raises(TaskwiseError, match=message):
        run.adapt(change(rates()[:4]))


def test_the_pooled_solvers_weigh_as_least_squares_does():
    random = np.random.default_rng(0)
    x, weights = random.normal(size=(4000, 1)), random.choice([0.1, 1.9], 4000)
    y = x * np.where(weights > 1, 1, -1)[:, None]
    slope = fit_effects(x, y, np.arange(4000) % 5, [], [], weights).slopes
    assert slope == pytest.approx(LinearRegression().fit(x, y, weights).coef_, abs=0.01)
    tree = grow_tree(Binned.of(x > 0), y, np.arange(4000), np.arange(1), 1, weights=weights)
    assert tree.leaves[1, 0] == pytest.approx(np.average(y[x > 0], weights=weights[x[:, 0] > 0]), abs=0.01)


def test_data_check_takes_the_weight_out_of_the_inputs_and_refuses_a_negative_one(cli, tmp_path):
    check = ("data", "check", tmp_path / "rates.csv", "--task=shop", "--target=sales")
    rates().to_csv(check[2], index=False)
    assert "hours" in cli(*check).out
    assert "hours" not in cli(*check, "--weight=hours").out
    rates().assign(hours=-1).to_csv(check[2], index=False)
    assert "where a weight belongs" in cli(*check, "--weight=hours").err


@pytest.mark.parametrize("share", [0.0, 0.4])
def test_held_out_errors_tell_exposures_from_survey_weights(share):
    random = np.random.default_rng(0)
    weights = random.exponential(size=5000)
    errors = np.abs(random.normal(size=5000)) * np.sqrt(1 - share + share / weights)
    assert Exposure.of(errors, weights).share == pytest.approx(share, abs=0.1 * bool(share))


def test_intervals_hold_at_each_exposure_and_on_the_whole_without_one(run, tmp_path):
    new = rates(1, 50)
    model, asked = run.adapt(new.groupby("shop").head(8)), new.groupby("shop").tail(8)

    def covered(rows):
        return asked["sales"].between(*model.predict_interval(rows).T)

    assert covered(asked).groupby(asked["hours"]).mean().min() > 0.8
    unknown = covered(asked.drop(columns="hours"))
    assert unknown.mean() > 0.8 and unknown.equals(covered(asked.assign(hours=None)))
    widths = pd.Series(np.diff(model.predict_interval(asked))[:, 0]).groupby(asked["hours"].values).mean()
    assert widths[1] > 3 * widths[400]
    with pytest.raises(TaskwiseError, match="where a weight belongs"):
        model.predict(asked.assign(hours=-1))

    model.export(tmp_path / "model.onnx")
    rows = asked[:3].assign(day="weekend", hours=[1, 400, np.nan])
    outputs = served(tmp_path / "model.onnx", rows)
    np.testing.assert_allclose(
        np.column_stack([outputs["lower"], outputs["upper"]]), model.predict_interval(rows), atol=1e-3
    )
