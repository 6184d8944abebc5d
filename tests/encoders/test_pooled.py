"""Crossed effects and boosted trees, against dense solutions and known effects."""

import numpy as np
import pandas as pd
import pytest
import torch
from made import QUICK

import taskwise
from taskwise.encoders.grown import TrainingRows
from taskwise.encoders.pooled import Pooled
from taskwise.solvers.effects import fit_effects


@pytest.mark.parametrize("nested", [False, True], ids=["crossed", "nested"])
def test_effects_are_a_mixed_models_best_predictions(nested):
    random, tasks = np.random.default_rng(0), np.arange(1500) // 5
    levels = tasks // 3 if nested else random.integers(100, size=1500)
    x, truth = random.normal(size=(1500, 1)), random.normal(0, 0.6, 100)
    y = 0.4 * x[:, 0] + random.normal(0, 0.4, 300)[tasks] + truth[levels] + random.normal(0, 0.5, 1500)
    fitted = fit_effects(x, y[:, None], tasks, [levels], [100])
    design = np.hstack([x, np.eye(300)[tasks], np.eye(100)[levels]])
    penalties = np.repeat([0.0, (0.5 / 0.4) ** 2, (0.5 / 0.6) ** 2], [1, 300, 100])
    dense = np.linalg.solve(design.T @ design + np.diag(penalties), design.T @ y)
    assert fitted.slopes[0, 0] == pytest.approx(dense[0], abs=0.005)
    np.testing.assert_allclose(fitted.levels[0][:, 0], dense[-100:], atol=0.08)


def grown(x, y, tasks, clock=None):
    encoder = Pooled(x.shape[1:], width=0)
    return encoder, encoder.grow(TrainingRows(x, y, tasks, tasks % 3, clock))


def test_trees_find_an_interaction_under_large_task_intercepts():
    random, tasks = np.random.default_rng(0), np.arange(1200) // 20
    x = random.normal(size=(1700, 3)).astype("f4")
    shared = np.sign(x[:, 0]) * (x[:, 1] > 0)
    encoder, _ = grown(x[:1200], shared[:1200] + random.normal(0, 5, 60)[tasks], tasks)
    assert np.corrcoef(encoder(torch.from_numpy(x[1200:]))[:, -1], shared[1200:])[0, 1] > 0.9


def test_features_to_train_on_know_nothing_of_their_own_targets():
    random, tasks = np.random.default_rng(0), np.arange(3000) // 10
    x, noise = random.integers(1000, size=(3000, 2)).astype("f4") / 1000, random.normal(size=3000)
    assert abs(np.corrcoef(grown(x, noise, tasks)[1][:, -1], noise)[0, 1]) < 0.06


def test_a_clock_gives_a_trend_and_is_not_learned_by_heart():
    random, tasks = np.random.default_rng(0), np.arange(600) // 20
    weeks = np.tile(np.arange(20), 30)
    encoder, _ = grown(
        weeks[:, None].astype("f4"), weeks + random.normal(0, 3, 20)[weeks] - 10, tasks, clock=0
    )
    steps = encoder(torch.arange(40.0)[:, None])[:, -1].diff()
    assert steps.min() > 0 and steps.std() < 1e-5


def test_columns_that_describe_few_tasks_are_not_passed_on():
    random, tasks = np.random.default_rng(0), np.arange(200) // 20
    x = np.column_stack([random.normal(size=200), random.normal(size=10)[tasks]]).astype("f4")
    encoder, features = grown(x, x.sum(1), tasks)
    assert features[:, :2].any(0).tolist() == [True, False]
    assert np.corrcoef(encoder(torch.from_numpy(x))[:, -1], x.sum(1))[0, 1] > 0.99


@pytest.mark.parametrize("classes", [False, True], ids=["numbers", "classes"])
def test_each_of_hundreds_of_students_has_an_effect_on_new_lecturers(classes):
    random = np.random.default_rng(0)
    students, effects = random.integers(400, size=4000), random.normal(size=400)
    score = effects[students] + random.normal(0, 0.3, 4000)
    table = pd.DataFrame({"lecturer": np.arange(4000) // 40, "student": [f"s{n}" for n in students]})
    table["y"] = np.array(["low", "middling", "high"])[np.digitize(score, [-0.5, 0.5])] if classes else score
    settings = QUICK | {"data.folds": 0, "encoder.width": 0, "training.rate": 0.1}
    run = taskwise.fit(table[:3600], task="lecturer", target="y", encoder="pooled", steps=30, set=settings)
    said, truth = run.adapt(table[3600::8]).predict(table[3600:]), table["y"][3600:]
    assert np.mean(said == truth) > 0.65 if classes else np.std(said - truth) < 0.5


def test_without_a_trend_the_prior_is_level_and_a_support_fades_with_time():
    weeks = np.tile(np.arange(40), 8)
    table = pd.DataFrame(
        {"shop": np.arange(320) // 40, "week": weeks, "y": weeks + 5 * np.sin(np.arange(320)) - 20}
    )
    settings = QUICK | {"encoder.trend": False, "learner.local": 1}
    run = taskwise.fit(
        table, task="shop", target="y", order="week", forecast=True, learner="gp", steps=5, set=settings
    )
    later = pd.DataFrame({"shop": 0, "week": [40, 50, 70]})
    prior, adapted = run.adapt().predict(later), run.adapt(table).predict(later)
    assert np.ptp(prior) < 1e-5 and prior[0] < adapted[2] < adapted[0]
