"""The coupling's algebra against dense Gaussian conditioning, and its fit against known covariances."""

import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal

from taskwise.joint.coupling import Cells, Coupling


def made_coupling(targets=3):
    roots = np.random.default_rng(0).normal(size=(3, targets, targets + 2))
    return Coupling(torch.tensor([0]), torch.tensor(roots @ roots.transpose(0, 2, 1)))


def dense(coupling, basis):
    """The covariance of all cells of one task's rows, row by row."""
    *effects, noise = coupling.covariances.numpy()
    parts = [np.kron(np.outer(column, column), each) for column, each in zip(basis.T, effects, strict=True)]
    return sum(parts) + np.kron(np.eye(len(basis)), noise)


def conditioned(covariance, values, wanted):
    known = np.flatnonzero(np.isfinite(values))
    weights = np.linalg.solve(covariance[np.ix_(known, known)], covariance[known, wanted])
    return weights @ values[known], covariance[wanted, wanted] - weights @ covariance[known, wanted]


@pytest.fixture
def task():
    random = np.random.default_rng(1)
    basis, errors = np.column_stack([np.ones(7), random.normal(size=7)]), random.normal(size=(7, 3))
    errors[random.random((7, 3)) < 0.4] = np.nan
    return basis, errors


def cells_of(basis, errors):
    return Cells(torch.zeros(len(basis), dtype=torch.long), torch.tensor(basis), torch.tensor(errors))


def test_the_deviance_is_the_dense_likelihood(task):
    (basis, errors), coupling = task, made_coupling()
    known = np.isfinite(errors.ravel())
    density = multivariate_normal(cov=dense(coupling, basis)[np.ix_(known, known)]).logpdf(
        errors.ravel()[known]
    )
    deviance = coupling.posterior(cells_of(basis, errors), 1).deviance
    assert deviance + known.sum() * np.log(2 * np.pi) == pytest.approx(-2 * density)


@pytest.mark.parametrize("row", [[np.nan] * 3, [np.nan, 0.7, np.nan], [np.nan, 0.7, -1.2]])
def test_a_query_is_conditioned_as_a_dense_gaussian_is(task, row):
    (basis, errors), coupling = task, made_coupling()
    errors[-1] = np.nan
    covariance, cell = dense(coupling, basis), 3 * (len(basis) - 1)
    alone = [
        conditioned(covariance, np.where(np.arange(3) == k, errors, np.nan).ravel(), cell + k)
        for k in range(3)
    ]
    means, deviations = np.array(alone)[:, 0], np.array(alone)[:, 1] ** 0.5
    evidence = coupling.adapt(cells_of(basis[:-1], errors[:-1]), 1)
    scores, own = torch.tensor((row - means) / deviations)[None], torch.tensor(deviations)[None]
    shift, factor = evidence.at(torch.tensor([0]), torch.tensor(basis[-1:]), scores, own)
    errors[-1] = row
    mean, variance = conditioned(covariance, errors.ravel(), cell)
    assert means[0] + deviations[0] * float(shift[0, 0]) == pytest.approx(mean)
    assert deviations[0] * float(factor[0, 0]) == pytest.approx(variance**0.5)


def test_a_shift_does_not_grow_with_the_doubt_of_the_targets_own_model(task):
    basis, errors = task
    evidence, row = (
        made_coupling().adapt(cells_of(basis, errors), 1),
        torch.tensor([[torch.nan, 1.0, torch.nan]]),
    )

    def shift(deviation):
        deviations = torch.tensor([[deviation, 1.0, 1.0]])
        return deviation * evidence.at(torch.tensor([0]), torch.tensor(basis[:1]), row, deviations)[0][0, 0]

    assert shift(50.0) == pytest.approx(shift(500.0))


def test_a_task_far_from_all_in_training_moves_no_other_target(task):
    basis, errors = task
    evidence = made_coupling().adapt(cells_of(basis, errors + np.array([0, 1000, 0])), 1)
    empty = torch.full((1, 3), torch.nan)
    shift, factor = evidence.at(torch.tensor([0]), torch.tensor(basis[:1]), empty, torch.ones(1, 3))
    assert not shift.any()
    np.testing.assert_allclose(factor, 1)


@pytest.mark.parametrize(("levels", "slopes", "noise"), [(0.8, 0, 0), (0, -0.7, 0.6), (0, 0, 0)])
def test_each_correlation_is_found_by_itself(levels, slopes, noise):
    random, tasks = np.random.default_rng(2), np.repeat(np.arange(150), 10)
    features = random.normal(size=(len(tasks), 6))

    def pairs(correlation, count):
        return random.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], count)

    errors = (
        pairs(levels, 150)[tasks] + pairs(slopes, 150)[tasks] * features[:, 4:5] + pairs(noise, len(tasks))
    )
    errors[random.random(errors.shape) < 0.2] = np.nan
    coupling = Coupling.fit(tasks, features, errors * [1e-3, 1e4])
    assert coupling.columns[0] == 4
    np.testing.assert_allclose(coupling.correlations[[0, 1, -1], 0, 1], [levels, slopes, noise], atol=0.12)
    np.testing.assert_allclose(coupling.covariances[-1].diagonal(), [1e-6, 1e8], rtol=0.15)


def test_a_target_that_repeats_another_leaves_finite_answers():
    random, tasks = np.random.default_rng(3), np.repeat(np.arange(20), 6)
    errors = (random.normal(size=20)[tasks] + random.normal(size=120))[:, None] * [1, 2]
    coupling = Coupling.fit(tasks, np.zeros((120, 1)), errors)
    evidence, row = coupling.adapt(Cells.empty(coupling), 1), torch.tensor([[torch.nan, 1.0]])
    shift, factor = evidence.at(torch.tensor([0]), torch.ones(1, 1).double(), row, torch.tensor([[1.0, 2.0]]))
    assert shift[0, 0] == pytest.approx(1, abs=0.02)
    assert 0 < factor[0, 0] < 0.2
