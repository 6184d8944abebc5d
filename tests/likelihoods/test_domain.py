import numpy as np
import pytest
import torch
from scipy import stats

from taskwise import TaskwiseError
from taskwise.config import DataConfig
from taskwise.likelihoods import Share, apparent_kind, likelihood_for
from taskwise.likelihoods.domain import skewed, unskewed

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("sigma", [0.1, 0.7, 1.4])
def test_the_skew_is_a_standardised_log_normals(sigma):
    reference, probabilities = stats.lognorm(sigma), np.linspace(0.001, 0.975, 30)
    scores, skew = (
        torch.tensor(stats.norm.ppf(probabilities)),
        torch.tensor(reference.std() / reference.mean()),
    )
    expected = (reference.ppf(probabilities) - reference.mean()) / reference.std()
    np.testing.assert_allclose(skewed(scores, skew), expected, atol=1e-9)
    np.testing.assert_allclose(skewed(-scores, -skew), -expected, atol=1e-9)


@pytest.mark.parametrize("skew", [-3.0, -0.2, 0.0, 0.5, 4.0])
def test_skewing_keeps_the_order_and_can_be_undone(skew):
    scores, skew = torch.linspace(-6, 6, 200, dtype=torch.float64), torch.tensor(skew, dtype=torch.float64)
    assert (skewed(scores, skew).diff() > 0).all()
    np.testing.assert_allclose(unskewed(skewed(scores, skew), skew), scores, atol=1e-6)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (RANDOM.beta(1, 1, 400), "share"),
        (100 * RANDOM.beta(8, 1, 400), "share"),
        (RANDOM.binomial(100, RANDOM.beta(5, 1, 400)), "share"),
        (RANDOM.gamma(2, 0.05, 400), "positive"),
        (RANDOM.normal(60, 10, 400), "number"),
        (RANDOM.normal(97.5, 0.7, 400), "number"),
        (RANDOM.integers(1, 6, 400), "count"),
    ],
    ids=[
        "fractions",
        "percentages",
        "marks",
        "under 1 by chance",
        "under 100 by chance",
        "near 100",
        "ratings",
    ],
)
def test_values_are_shares_only_if_they_crowd_at_the_bound(values, kind):
    assert apparent_kind(values) == kind


def test_bounds_make_a_share_and_what_lies_outside_is_refused():
    ratings, config = np.array([1, 2, 3, 5]), DataConfig(bounds=(1, 5))
    assert likelihood_for(ratings, np.array([0, 0, 1, 1]), config) is Share
    share = Share.fit(ratings, None, ratings, config)
    assert share.whole and share.decode(torch.tensor([-9.0, 9.0])).tolist() == [1, 5]
    with pytest.raises(TaskwiseError, match="from 1 to 5, and it holds 6"):
        share.encode(np.array([3, 6]))
    with pytest.raises(TaskwiseError, match="lower bound and then the upper"):
        Share.fit(ratings, None, ratings, DataConfig(bounds=(5, 1)))
