"""Calibration is given true means and spreads, and must find the distribution that made the errors."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats

from taskwise.learners import Prediction
from taskwise.likelihoods import Amount, Number, Share
from taskwise.uncertainty.calibration import Calibration, Errors

MEANS = np.exp(np.random.default_rng(0).uniform(-1, 2, 30_000))
ASKED = np.array([0.5, 2.0, 6.0])
PROBABILITIES = (0.05, 0.25, 0.5, 0.75, 0.95)


def prediction(truth):
    return Prediction(torch.tensor(truth.mean())[:, None], torch.tensor(truth.std()))


def errors(truth, seed=0):
    targets = torch.tensor(truth.rvs(random_state=seed), dtype=torch.float64)
    rows = torch.arange(len(targets))
    return replace(Errors.of(prediction(truth), targets, 0 * targets), tasks=rows // 10, episodes=rows // 10)


def calibrated(family, likelihood, **doubts):
    calibration = Calibration.of([{(5, 1): errors(family(MEANS))}], domain=likelihood.domain)
    doubt = replace(calibration.doubt(torch.zeros(len(ASKED), dtype=torch.long)), **doubts)
    return likelihood.distribution(prediction(family(ASKED)), doubt)


@pytest.mark.parametrize(
    ("family", "likelihood", "tolerance"),
    [
        (lambda mean: stats.gumbel_l(100 + mean, mean), Number(), 0.015),
        (lambda mean: stats.lognorm(1 / (1 + mean / 3), scale=mean), Amount(), 0.015),
        (lambda mean: stats.gamma(3 * mean), Amount(), 0.025),
        (lambda mean: stats.beta(3 * mean, 25 - 3 * mean), Share(), 0.025),
    ],
    ids=["skewed far from zero", "log-normal", "gamma", "beta"],
)
def test_each_rows_quantiles_follow_its_own_shape(family, likelihood, tolerance):
    answer = calibrated(family, likelihood)
    for probability in PROBABILITIES:
        quantiles = answer.quantile(probability)
        np.testing.assert_allclose(family(ASKED).cdf(quantiles), probability, atol=tolerance)
        np.testing.assert_allclose(answer.cdf(quantiles), probability, atol=1e-6)


def test_counts_get_poissons_chances():
    answer = calibrated(stats.poisson, Amount(whole=True))
    for count in (-1, 0, 1, 2.5, 8):
        np.testing.assert_allclose(
            answer.cdf(torch.tensor(count)), stats.poisson(ASKED).cdf(count), atol=0.04
        )
    assert answer.quantile(0.5).tolist() == [0, 2, 6]


@pytest.mark.parametrize("family", [stats.norm, lambda mean: stats.t(4, mean)], ids=["light", "heavy"])
def test_tails_go_on_past_the_measured_percentiles(family):
    answer = calibrated(family, Number())
    for probability in (0.001, 0.999):
        expected = family(0).ppf(probability)
        assert float(answer.quantile(probability)[0]) - ASKED[0] == pytest.approx(expected, rel=0.12)
    assert (torch.stack([answer.quantile(1 - 0.1**power) for power in range(1, 7)]).diff(dim=0) > 0).all()


def test_crps_is_that_of_a_normal():
    z = np.array([0.0, 1.0, -3.0])
    expected = z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5  # Gneiting and Raftery
    np.testing.assert_allclose(
        calibrated(stats.norm, Number()).crps(torch.tensor(ASKED + z)), expected, rtol=0.02
    )


def test_drift_widens_a_skewed_interval_by_as_much_as_a_symmetric_one():
    drift = torch.full((3,), 100.0)
    answer = calibrated(lambda mean: stats.lognorm(1, scale=mean), Amount(extremes=(0, 10)), drift=drift)
    np.testing.assert_allclose(answer.interval()[1], 1000, rtol=0.1)


def test_a_forecast_is_as_wide_as_its_worst_origin_and_not_shifted_by_chance():
    def origin(shift, width):
        made = errors(stats.norm(np.zeros(5000), 1))
        return {(5, 1): replace(made, targets=shift + width * made.targets, ahead=torch.ones(5000))}

    doubt = Calibration.of([origin(0.5, 1), origin(-0.1, 1), origin(0, 3)]).doubt(torch.tensor([0]))
    answer = Number().distribution(prediction(stats.norm([0.0], 1)), doubt)
    np.testing.assert_allclose(torch.cat(answer.interval()), stats.norm(0, 3).interval(0.9), rtol=0.04)
    assert float(answer.quantile(0.5)) == 0


def test_a_huge_spread_does_not_lift_an_amounts_quantiles_past_markovs_bound():
    answer = calibrated(lambda mean: stats.lognorm(1, scale=mean), Amount())
    wild = Prediction(torch.full((3, 1), 100.0), torch.tensor([1e3, 1e5, 1e7]))
    assert (Amount().distribution(wild, answer.doubt).quantile(0.9) < 100 / (1 - 0.9)).all()


@pytest.mark.parametrize("likelihood", [Number(), Amount()], ids=["number", "amount"])
def test_a_few_enormous_errors_leave_the_middle_quantiles_alone(likelihood):
    def family(mean):
        return stats.norm(100 + mean, 1)

    held_out = errors(family(MEANS))
    held_out.targets[::50] = 1e20
    doubt = Calibration.of([{(5, 1): held_out}], domain=likelihood.domain).doubt(torch.zeros(3).long())
    answer = likelihood.distribution(prediction(family(ASKED)), doubt)
    for probability in (0.25, 0.75):
        np.testing.assert_allclose(family(ASKED).cdf(answer.quantile(probability)), probability, atol=0.03)
