"""Curves that all tasks share, against dense algebra and made tables."""

import numpy as np
import pytest
import torch

from taskwise.encoders.grown import TrainingRows
from taskwise.encoders.pooled import Pooled
from taskwise.errors import TaskwiseError
from taskwise.solvers.curves import smoothed

DAYS = 400
WALK, TILT = np.random.default_rng(0).normal(size=(2, DAYS)).cumsum(1) / 10


@pytest.mark.parametrize("correlation", [0.0, 0.9])
def test_smoothing_gives_the_gaussian_posterior_mean(correlation):
    random = np.random.default_rng(0)
    sums, counts = random.normal(size=(2, 3, 7)), random.integers(3, size=(2, 3, 7)).astype(float)
    covariance = correlation ** abs(np.subtract.outer(range(7), range(7))) / 2.5
    expected = np.linalg.solve(np.linalg.inv(covariance) + counts[..., None] * np.eye(7), sums[..., None])
    np.testing.assert_allclose(smoothed(sums, counts, (correlation, 2.5)), expected[..., 0], atol=1e-10)


def stations(seed, days, tilt=0.0):
    """Forty stations, each seen on 30 days. Return their day and place, the signal, and noisy targets."""
    random, task = np.random.default_rng(seed), np.repeat(np.arange(40), 30)
    day, place = random.choice(days, len(task)), random.normal(size=40)[task]
    signal = WALK[day] + tilt * TILT[day] * place
    targets = signal + random.normal(size=40)[task] + random.normal(0, 0.5, len(task))
    inputs = np.stack([(day - DAYS / 2) / 100, place], 1, dtype="f4")
    return TrainingRows(inputs, targets, task, task % 3), signal


def error(encoder, rows, new, signal):
    """The RMSE of the prediction of the new rows' signal, less each task's mean error."""
    encoder.grow(rows)
    errors = encoder(torch.from_numpy(new.inputs))[:, -1].numpy() * rows.targets.std() - signal
    return errors.reshape(40, 30).std(1).mean()


def test_a_day_that_no_task_has_seen_borrows_from_its_neighbours():
    (rows, _), (new, signal) = stations(1, np.arange(0, DAYS, 2)), stations(2, np.arange(1, DAYS, 2))
    with_curves, without = (
        error(Pooled((2,), width=0, curves=curves), rows, new, signal) for curves in (True, False)
    )
    assert with_curves < min(0.17, 0.7 * without)


def test_a_slope_may_vary_over_time():
    (rows, _), (new, signal) = stations(1, DAYS, tilt=1), stations(2, DAYS, tilt=1)
    assert error(Pooled((2,), rounds=0, width=0, curves=True), rows, new, signal) < 0.25
    assert error(Pooled((2,), rounds=0, width=0), rows, new, signal) > 0.4


def test_a_category_is_not_smoothed_and_a_new_one_has_no_effect():
    random, task = np.random.default_rng(0), np.repeat(np.arange(60), 50)
    clerk, effects = random.integers(100, size=len(task)), random.normal(size=100)
    targets, encoder = effects[clerk] + random.normal(0, 0.3, len(task)), Pooled((1,), width=0, curves=True)
    encoder.grow(TrainingRows(clerk[:, None].astype("f4"), targets, task, task % 3))
    stored = Pooled((1,), width=0, curves=True)
    stored.load_state_dict(encoder.state_dict())
    assert np.corrcoef(stored.levels(torch.arange(100.0)[:, None])[:, 0], effects)[0, 1] > 0.98
    assert not stored.levels(torch.tensor([[-1.0], [3.5], [200.0]])).any()


def test_features_to_train_on_know_nothing_of_their_own_noise():
    rows, _ = stations(1, DAYS)
    noise = np.random.default_rng(5).normal(size=len(rows.tasks))
    grown = Pooled((2,), width=0, curves=True).grow(TrainingRows(rows.inputs, noise, rows.tasks, rows.folds))
    assert abs((grown[:, -2] * noise).mean()) < 0.01


def test_curves_are_refused_for_many_classes():
    with pytest.raises(TaskwiseError, match="two classes"):
        Pooled((2,), outputs=3, curves=True)
