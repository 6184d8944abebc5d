"""A task far from those in training is fitted in its own units, and a usual one as it comes."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from made import QUICK
from scipy import stats
from served import served

import taskwise
from taskwise import Examples
from taskwise.errors import TaskwiseError
from taskwise.learners import Prediction
from taskwise.likelihoods.log_scale import LogScale
from taskwise.models.task_scale import TaskScale
from taskwise.theory import measures

NAMES = {"task": "shop", "target": "y"}


def make_shops(count, rows, seed, amounts=False):
    random, shop = np.random.default_rng(seed), np.repeat(np.arange(count), rows)
    x, level, slope = random.normal(size=len(shop)), *random.normal(size=(2, count))[:, shop]
    y = level + (2 + 0.3 * slope) * x + random.normal(0, 0.5, len(shop))
    y = random.poisson(20 * np.exp(y / 5)) if amounts else y
    return pd.DataFrame({"shop": shop + 1000 * seed, "x": x, "y": y})


def halves(table, shots):
    first = table.groupby("shop").cumcount() < shots
    return table[first], table[~first]


@pytest.fixture(scope="module", params=["ridge", "gp"])
def run(request):
    return taskwise.fit(
        make_shops(40, 20, 0), **NAMES, learner=request.param, steps=30, set=QUICK | {"data.folds": 0}
    )


@pytest.fixture(scope="module")
def counts():
    return taskwise.fit(make_shops(30, 20, 0, amounts=True), **NAMES, steps=30, set=QUICK)


def supports(run, change, shots=6):
    table = make_shops(50, shots, 1)
    meta, encode = run.metalearner, run._record.trained.likelihood.encode
    features = meta.encoder(torch.tensor(table[["x"]].to_numpy("f4"))).detach().view(50, shots, -1)
    return meta, Examples.of(
        features, torch.from_numpy(encode(change(table["y"].to_numpy()))).view(50, shots)
    )


@pytest.mark.parametrize(("factor", "shift"), [(100, 0), (1, 1000), (0.001, 0), (30, -500)])
def test_a_far_task_is_predicted_nearly_as_well_as_a_usual_one(run, factor, shift):
    given, asked = halves(make_shops(60, 30, 1), 8)
    usual = run.adapt(given).predict(asked) - asked["y"].to_numpy()
    said = run.adapt(given.assign(y=given["y"] * factor + shift)).predict_table(asked)
    prediction, lower, upper = (
        (said[name].to_numpy() - shift) / factor for name in ("prediction", "lower", "upper")
    )
    assert np.sqrt(np.mean((prediction - asked["y"]) ** 2)) < 1.5 * usual.std()
    assert asked["y"].between(lower, upper).mean() > 0.82


def test_one_far_row_gives_an_interval_that_allows_for_a_factor(run):
    given, asked = halves(make_shops(60, 30, 1).eval("y = (y + 8) * 100"), 1)
    said = run.adapt(given).predict_table(asked)
    assert asked["y"].between(said["lower"].to_numpy(), said["upper"].to_numpy()).mean() > 0.8


def test_one_row_just_beyond_the_usual_range_is_taken_for_an_outlier(run):
    """The prior's errors have a deviation of about 1.2, so 3.6 is three of those."""
    meta, support = supports(run, lambda y: y, shots=1)
    prior = meta.prior(support.inputs[:, 0])[:, None]
    beyond = replace(support, targets=prior + 3.6 / run._record.trained.likelihood.scale)
    assert meta.scale.converted(meta.prior, beyond)[1]["own_share"].max() == 0


@pytest.mark.parametrize("typo", [1, 1000])
def test_usual_tasks_keep_their_units_even_with_a_typo(run, typo):
    meta, support = supports(run, lambda y: y * np.where(np.arange(len(y)) % 6, 1, typo))
    _, units = meta.scale.converted(meta.prior, support)
    assert ((units["own_factor"] == 1) & (units["own_shift"] == 0)).float().mean() >= 0.85
    assert units["own_factor"].log().abs().max() < 1.5


def test_a_few_rows_that_are_alike_by_chance_do_not_shrink_their_task(run):
    meta, support = supports(run, lambda y: y, shots=4)
    centred = support.targets - support.targets.mean(1, keepdim=True)
    _, units = meta.scale.converted(meta.prior, replace(support, targets=centred / 20))
    assert (units["own_factor"] >= 1).float().mean() > 0.9


def test_a_few_rows_that_are_somewhat_far_apart_widen_their_task_but_do_not_stretch_it():
    def flat(features):
        return torch.zeros(len(features))

    scale, waves = TaskScale(amounts=False), torch.linspace(-1, 1, 50).repeat(40)
    levels = torch.linspace(-5, 5, 40).repeat_interleave(50)
    scale.measure(flat, torch.zeros(2000, 1), levels + waves, list(np.arange(2000).reshape(40, 50)))

    def units(rows, size):
        support = Examples.of(torch.zeros(1, rows, 1), size * torch.linspace(-1, 1, rows)[None])
        return scale.converted(flat, support)[1]

    assert units(5, 1.8)["own_factor"] == 1 and units(5, 1.8)["own_widening"] > 1.3
    assert units(50, 1.8)["own_factor"] > 1.5 and units(5, 10)["own_factor"] > 7


@pytest.mark.parametrize("factor", [1, 100])
def test_leaving_one_out_is_a_refit(run, factor):
    meta, support = supports(run, lambda y: y * factor)
    others = replace(support, mask=(torch.arange(6) > 0).expand(50, 6))
    refitted, left_out = (
        meta.fit(others)(support.inputs)[:, 0],
        meta.leave_one_out(support, support.mask)[:, 0],
    )
    assert torch.isclose(left_out, refitted, rtol=1e-3, atol=1e-3).float().mean() >= (
        0.9 if factor == 1 else 1
    )


def test_a_far_task_is_updated_stored_and_exported(run, tmp_path):
    given, asked = halves(make_shops(1, 20, 1).eval("y = y * 100"), 10)
    expected = run.adapt(given).predict_table(asked)
    run.adapt(given[:3]).update(given[3:]).save(tmp_path / "model")
    taskwise.load(tmp_path / "model").export(tmp_path / "model.onnx")
    outputs = served(tmp_path / "model.onnx", asked)
    for name in ("prediction", "lower", "upper"):
        np.testing.assert_allclose(outputs[name], expected[name], rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("factor", [10, 1000])
def test_the_totals_of_large_count_tasks_are_not_biased(counts, factor):
    table = make_shops(100, 30, 1, amounts=True)
    given, asked = halves(table.assign(y=np.random.default_rng(0).poisson(factor * table["y"])), 5)
    assert counts.adapt(given).predict(asked).sum() / asked["y"].sum() == pytest.approx(1, abs=0.05)


def test_among_few_tasks_one_just_beyond_them_all_keeps_its_units():
    def measured(count):
        """Tasks whose levels span −1 to 1, under a prior of 0."""
        targets = torch.linspace(-1, 1, count).repeat_interleave(8) + torch.tensor([-0.1, 0.1]).repeat(
            4 * count
        )
        scale = TaskScale(amounts=False)
        scale.measure(flat, torch.zeros(8 * count, 1), targets, list(np.arange(8 * count).reshape(-1, 8)))
        scale.allow_for_few(count)
        return scale

    def flat(features):
        return torch.zeros(len(features))

    support = Examples.of(torch.zeros(2, 4, 1), torch.tensor([[1.9], [9.0]]) + torch.tensor([-0.1, 0.1] * 2))
    few, many = (measured(count).converted(flat, support)[1]["own_share"] for count in (25, 400))
    assert few.tolist() == [0, 1] and many[0] > 0.5


@pytest.fixture(scope="module")
def logarithmic():
    table, settings = (
        make_shops(30, 20, 0).eval("y = exp(y / 2)"),
        {"adapting.logarithm": True, "data.folds": 0},
    )
    settings |= {"learner.skewed": False, "data.target_kind": "positive"}
    return taskwise.fit(table, **NAMES, learner="gp", steps=30, set=QUICK | settings), table["y"].max()


def test_only_an_unsure_mean_above_the_ceiling_is_pulled_back(logarithmic):
    run, largest = copy.deepcopy(logarithmic)
    given = pd.DataFrame({"shop": 1, "x": [-0.5, -0.2, 0, 0.1, 1], "y": [0.6, 0.8, 1, 1.1, largest]})
    asked = pd.DataFrame({"shop": 1, "x": [0.0, 2.5]})
    usual, far = run.adapt(given).predict(asked)
    run.metalearner.scale.ceiling.fill_(torch.inf)
    free_usual, free_far = run.adapt(given).predict(asked)
    assert usual == free_usual and largest <= far < 0.9 * free_far


def test_a_noisy_support_does_not_raise_its_amounts_to_a_power(logarithmic):
    meta = logarithmic[0].metalearner
    support = Examples.of(meta.encoder(torch.zeros(6, 1)).detach()[None], torch.tensor([[0.01, 3.0] * 3]))
    assert meta.scale.converted(meta.prior, support)[1]["own_factor"] == 1


def test_an_example_that_is_left_out_does_not_raise_its_own_ceiling(logarithmic):
    meta = logarithmic[0].metalearner
    features = meta.encoder(torch.tensor([[3.5], [-1], [0], [1], [2]])).detach()[None]
    support = Examples.of(features, torch.tensor([[500, 0.05, 0.3, 2, 10]]))
    refitted = meta.fit(replace(support, mask=(torch.arange(5) > 0)[None]))(features)[0, 0]
    torch.testing.assert_close(meta.leave_one_out(support, support.mask)[0, 0], refitted, rtol=1e-3, atol=0)


def test_diagnosis_retrains_on_the_logarithm(logarithmic, monkeypatch):
    retrained, losses = [], measures.episode_losses
    monkeypatch.setattr(
        measures,
        "episode_losses",
        lambda scorer, *rest: retrained.append(scorer.method) or losses(scorer, *rest),
    )
    run = logarithmic[0]
    run.evaluate(episodes=20, diagnose=True, retrain=True)
    again = [method for method in retrained if method is not run.metalearner][-2]
    torch.testing.assert_close(again.scale.log.constants, run.metalearner.scale.log.constants)


def test_small_tasks_are_predicted_as_well_as_large_ones():
    def make(seed):
        table = make_shops(60, 20, seed)
        return table.assign(y=np.exp(table["y"] / 10) * 10 ** (table["shop"] % 1000 / 12))

    run, (given, asked) = taskwise.fit(make(0), **NAMES, steps=30, set=QUICK), halves(make(1), 5)
    assert (abs(run.adapt(given).predict(asked) / asked["y"] - 1)).groupby(asked["shop"]).mean()[
        :20
    ].mean() < 0.15


def test_the_log_scale_gives_a_lognormal_s_moments():
    log, amounts = LogScale(), np.geomspace(1, 1e4, 50)
    log.measure(amounts)
    offset, _, width = log.constants.tolist()
    said = log.inverse(Prediction(log(torch.tensor([[30.0]])), torch.tensor([0.2 / width])))
    reference = stats.lognorm(0.2, -offset, 30 + offset)
    np.testing.assert_allclose(
        [said.mean.item(), said.spread.item()], [reference.mean(), reference.std()], 1e-3
    )


def test_a_logarithm_of_any_number_is_refused():
    with pytest.raises(TaskwiseError, match="positive or count"):
        taskwise.fit(make_shops(9, 9, 0), **NAMES, learner="gp", set={"adapting.logarithm": True})
