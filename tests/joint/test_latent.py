"""Scores and moved distributions, against the log-normal that a skewed distribution is."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import lognorm, norm

from taskwise.joint.latent import moved, scores
from taskwise.likelihoods import Amount
from taskwise.likelihoods.distribution import PROBABILITIES, Doubt, NumberDistribution


@pytest.fixture
def answer():
    normal = torch.tensor(norm.ppf(PROBABILITIES.clip(1e-9, 1 - 1e-9)))[None]
    doubt, truth = (
        replace(Doubt.unknown(torch.zeros(1, dtype=torch.long)), scores=normal),
        lognorm(0.6, scale=3),
    )
    mean, deviation = (torch.tensor([value / 2]) for value in (truth.mean(), truth.std()))
    return NumberDistribution(mean, deviation, deviation / mean, doubt, Amount(scale=2))


def test_a_score_is_the_standardised_logarithm(answer):
    assert scores(answer, torch.tensor([7.0]).double()).item() == pytest.approx(np.log(7 / 3) / 0.6)
    assert -2.5 <= scores(answer, torch.zeros(1).double()).item() < 0


def test_moving_a_log_normal_gives_the_conditional_one(answer):
    result, truth = (
        moved(answer, torch.tensor([-1.5]), torch.tensor([0.5])),
        lognorm(0.3, scale=3 * np.exp(-0.9)),
    )
    assert result.mean.item() == pytest.approx(truth.mean())
    assert [bound.item() for bound in result.interval()] == pytest.approx(truth.interval(0.9))
