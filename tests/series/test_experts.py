"""The experts against plain loops, and the invariances that batching must keep."""

import numpy as np
import pandas as pd
import pytest
import torch

from taskwise.series.experts import Reading
from taskwise.series.history import History, Seasons
from taskwise.series.lessons import teach
from taskwise.series.panel import Panel
from taskwise.series.policy import STARTING_WEIGHTS, Policy
from taskwise.series.seasons import NAMES
from taskwise.series.simulation import simulated_lessons
from taskwise.series.smoothing import OWN_TRENDS, RATES, Smoothed, carried
from taskwise.series.tuning import tune


def history_of(values, end=0):
    values = torch.tensor(np.atleast_2d(values), dtype=torch.float64)
    return History.on_grid(values, values.isfinite(), torch.full((len(values),), end))


def read(history, seasons):
    return Reading.of(history, seasons, Panel.blank(seasons)[torch.zeros_like(history.end)])


def test_levels_and_slopes_equal_pandas_and_least_squares_across_gaps():
    rng = np.random.default_rng(0)
    times = np.sort(rng.choice(np.arange(-59, 1), 40, replace=False)).astype(float)
    values = 0.1 * times + rng.normal(size=40)
    padded = [torch.tensor(np.r_[np.zeros(5), each]).float()[None] for each in (values, times)]
    ends = Smoothed.of(padded[0][:, None], padded[1], torch.arange(45)[None] >= 5, torch.zeros(1), 1)
    series = pd.Series(values)
    expected = [series.ewm(alpha=rate).mean().iloc[-1] if rate else series.mean() for rate in RATES]
    np.testing.assert_allclose(ends.levels.ravel(), [*expected, np.median(values[-5:])], atol=1e-4)
    decay = OWN_TRENDS["its long-run trend"].decay
    slope = np.polyfit(times, values, 1, w=np.sqrt(decay ** np.arange(39, -1, -1)))[0]
    assert float(ends.slopes[0, 0, 1]) == pytest.approx(slope, rel=0.01)
    damping = OWN_TRENDS["its recent trend, damped"].damping
    assert float(carried(torch.tensor(7.0))[3]) == pytest.approx(sum(damping**k for k in range(1, 8)))


def test_a_season_is_recovered_through_a_trend_and_gaps():
    season, steps = np.array([0.3, -0.1, 0.1, -0.3]), np.arange(42)
    values = np.where(np.isin(steps, [5, 17, 18]), np.nan, (10 + 0.2 * steps) * (1 + season[steps % 4]))
    indices = read(history_of(values), Seasons(4)).indices.short[0, NAMES.index("a steady season")]
    np.testing.assert_allclose(indices, season[np.arange(42, 46) % 4], atol=0.01)


def test_a_season_is_not_scored_on_the_cycles_that_it_was_estimated_from():
    noise = np.random.default_rng(0).normal(10, 1, (200, 26))
    scores = read(history_of(noise), Seasons(12)).evidence.seasons[..., 4].mean(0)
    assert scores[NAMES.index("a steady season")] > scores[NAMES.index("no season")] + 0.1


@pytest.mark.parametrize("length", [1, 2, 9, 30])
def test_a_series_reads_the_same_alone_beside_a_longer_one_and_in_other_units(length):
    long = np.random.default_rng(1).gamma(3, 1, 70)
    short = np.where(np.arange(70) >= 70 - length, long[::-1], np.nan)
    alone = read(history_of(1e7 * short[-length:] + 0.5), Seasons(12))
    beside = read(history_of([short, long]), Seasons(12))
    for ours, theirs in zip(
        [*alone.states, *alone.evidence], [*beside.states, *beside.evidence], strict=True
    ):
        torch.testing.assert_close(ours[0], theirs[0], atol=5e-3, rtol=1e-3)


def test_rows_in_any_order_fall_on_their_steps():
    values, steps = torch.tensor([[4.0, 1.0, 3.0, 9.0]]).double(), torch.tensor([[7, 4, 7, 99]])
    history = History.of(values, steps, torch.tensor([[True, True, True, False]]), memory=10)
    assert (history.values * history.size).tolist() == [pytest.approx([1, 0, 0, 3.5])]
    assert history.seen.tolist() == [[True, False, False, True]] and history.end.tolist() == [7]


def test_the_starting_policy_is_small_calibrated_and_better_than_a_briefly_trained_one():
    assert STARTING_WEIGHTS.stat().st_size < 1_000_000
    lessons, novice = simulated_lessons(400, seed=5), Policy()
    with torch.no_grad():
        quantiles = lessons.quantiles(Policy.starting())
        widths, untrained = lessons.widths(quantiles), lessons.quantiles(novice)
    assert (quantiles.diff() >= 0).all()
    known = lessons.truths.isfinite()
    covered = (quantiles[..., 2] <= lessons.truths) & (lessons.truths <= quantiles[..., -3].clamp_min(0))
    assert 0.86 < covered[known].float().mean() < 0.94
    teach(novice, novice.parameters(), lessons[torch.arange(200)], 15, 3e-3, 64)
    with torch.no_grad():
        starting, taught, before = (
            lessons.losses(q, widths) for q in (quantiles, lessons.quantiles(novice), untrained)
        )
    assert taught[:200].mean() < before[:200].mean()  # so few steps need not help on other series
    assert starting[200:].mean() < 0.85 * min(taught[200:].mean(), before[200:].mean())


def test_tuning_is_kept_only_where_the_later_origins_confirm_it():
    def tuned(values, rate):
        policy = Policy.starting()
        kept = tune(policy, history_of(values), Seasons(), 2, 20, rate)
        return kept, torch.equal(policy.own.weight, Policy.starting().own.weight)

    noise = np.random.default_rng(0).uniform(size=(120, 50))
    assert tuned(10 + noise, rate=0.3) == (0, True)  # such steps only damage it
    kept, is_unchanged = tuned(10 + (noise > 0.7), rate=3e-3)  # two values only, as in no simulated series
    assert kept > 0 and not is_unchanged
