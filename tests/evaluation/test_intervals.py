import numpy as np
import pytest
from scipy import stats

from taskwise.evaluation import estimate
from taskwise.evaluation.intervals import wilson


def test_the_interval_over_tasks_is_students_on_their_means():
    random = np.random.default_rng(0)
    values = np.repeat(random.normal(size=8), 100) + 0.1 * random.normal(size=800)
    found = estimate(values, np.repeat(np.arange(8), 100)[:, None])
    low, high = stats.ttest_1samp(values.reshape(8, -1).mean(1), 0).confidence_interval()
    assert found.ci95 == pytest.approx((high - low) / 2, rel=0.01)
    assert found.ci95 > 5 * found.ci95_episodes


def test_the_interval_over_few_classes_covers_where_that_over_episodes_does_not():
    random, found = np.random.default_rng(0), []
    for _ in range(200):
        units = random.random((500, 20)).argsort(1)[:, :5]
        found.append(estimate(random.normal(size=20)[units].mean(1) + 0.5 * random.normal(size=500), units))
    assert 0.9 <= np.mean([abs(own.mean) <= own.ci95 for own in found]) <= 0.99
    assert np.mean([abs(own.mean) <= own.ci95_episodes for own in found]) < 0.4


def test_wilson_agrees_with_scipy():
    assert wilson(17, 18) == pytest.approx(stats.binomtest(17, 18).proportion_ci(method="wilson"), abs=1e-4)
