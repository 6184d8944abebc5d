import numpy as np
import pandas as pd
import pytest
import torch

from taskwise.uncertainty.correlation import Copula, Correlation

TRUE = Correlation(time=0.15, task=0.2, near=0.4, reach=4.0)


def matrix(correlation, tasks, times):
    same, gaps = tasks[:, None] == tasks, np.abs(times[:, None] - times)
    within = correlation.task + correlation.near * np.exp(-gaps / correlation.reach)
    shared = correlation.common + correlation.time * (gaps == 0) + same * within
    return np.where(np.eye(len(tasks)), 1, shared)


def test_draws_have_the_correlations_in_any_order_of_rows():
    random, correlation = np.random.default_rng(0), TRUE.model_copy(update={"common": 0.1})
    tasks, times = random.integers(3, size=30), random.integers(20, size=30).astype(float)
    draws = Copula([correlation], np.zeros(30, int), tasks, times).draw(
        40_000, torch.Generator().manual_seed(0)
    )
    np.testing.assert_allclose(np.cov(draws.T), matrix(correlation, tasks, times), atol=0.03)


def test_the_correlations_are_measured_whatever_the_errors_shape():
    random, times, folds = np.random.default_rng(0), np.arange(30.0), []
    within = matrix(TRUE.model_copy(update={"time": 0}), 0 * times, times) - TRUE.time * np.eye(30)
    for fold in range(20):
        scores = random.multivariate_normal(0 * times, within, 60) + TRUE.time**0.5 * random.normal(size=30)
        tasks = np.arange(60).repeat(30) + 60 * fold
        rows = {"score": np.exp(scores.ravel()), "task": tasks, "episode": tasks, "time": np.tile(times, 60)}
        folds.append(pd.DataFrame(rows).assign(fold=fold).sample(frac=1, random_state=fold))
    found = Correlation.of(pd.concat(folds).sort_values("episode", kind="stable"))
    tasks, times = np.repeat([0, 1], 30), np.tile(times, 2)
    assert matrix(found, tasks, times) == pytest.approx(matrix(TRUE, tasks, times), abs=0.05)
