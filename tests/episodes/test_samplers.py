import numpy as np
import pytest
import torch
from scipy.stats import chisquare

from taskwise.compute.randomness import distinct
from taskwise.episodes import FAMILIES, ClassSampler, FamilySampler, Stream, TaskSampler

MEMBERS = np.split(np.arange(200), 20)


def test_an_episode_depends_on_its_seed_and_index_alone():
    stream = Stream(ClassSampler(MEMBERS, 5, 2, 3), seed=3)
    assert torch.equal(stream(np.arange(10)).query.inputs[7], stream(np.array([7])).query.inputs[0])
    assert not torch.equal(
        stream(np.arange(3)).query.inputs, Stream(stream.sampler, 4)(np.arange(3)).query.inputs
    )


def test_rows_are_distinct_and_labelled_by_their_class():
    episodes = Stream(ClassSampler(MEMBERS, (2, 6), (1, 4), 3))(np.arange(50))
    both = episodes.joined()
    for rows, targets, mask, units in zip(both.inputs, both.targets, both.mask, episodes.units, strict=True):
        assert len(rows[mask].unique()) == mask.sum()
        assert torch.equal(rows[mask] // 10, units[targets[mask]])
    assert set(both.classes.sum(1).tolist()) == {2, 3, 4, 5, 6}


def test_an_episode_stays_within_its_group():
    both = Stream(ClassSampler(MEMBERS, 3, 1, 1, np.arange(20) // 5))(np.arange(30)).joined()
    assert ((both.inputs // 50).diff(dim=1) == 0).all()


def test_a_small_class_gives_what_it_has_and_keeps_a_query():
    episodes = Stream(ClassSampler([np.arange(3), np.arange(3, 30)], 2, 5, 4))(np.arange(5))
    assert episodes.support.mask.sum(1).tolist() == [7] * 5
    assert episodes.query.mask.sum(1).tolist() == [5] * 5


def test_ordered_support_is_strictly_earlier():
    times = np.random.default_rng(0).integers(0, 6, 200)
    episodes = Stream(TaskSampler(MEMBERS, np.zeros(200, "f4"), 3, 4, times=times))(np.arange(200))
    for one in (episodes[n : n + 1] for n in range(200)):
        assert (
            times[one.support.inputs[one.support.mask].numpy()].max()
            < times[one.query.inputs[one.query.mask].numpy()].min()
        )


def test_frozen_tasks_come_round_again():
    inputs = Stream(FamilySampler(FAMILIES["sine"], 5, 5), tasks=4)(np.arange(8)).joined().inputs
    assert torch.equal(inputs[:4], inputs[4:])
    assert len(inputs.unique(dim=0)) == 4


@pytest.mark.parametrize(("family", "power"), [("sine", 25 / 6), ("sine-finn", 4.25)])
def test_predicting_zero_has_the_derived_error(family, power):
    targets = Stream(FamilySampler(FAMILIES[family], 1, 20))(np.arange(20_000)).query.targets
    assert float(targets.square().mean()) == pytest.approx(power, rel=0.02)


def test_label_noise_changes_that_share_of_the_support_only():
    clean, noisy = (Stream(ClassSampler(MEMBERS, 5, 5, 2), label_noise=n)(np.arange(400)) for n in (0, 0.2))
    assert float((clean.support.targets != noisy.support.targets).float().mean()) == pytest.approx(
        0.2, abs=0.015
    )
    assert torch.equal(clean.query.targets, noisy.query.targets)


def test_draws_without_replacement_are_uniform():
    pairs = distinct(np.arange(20_000), "test", 5, 2) @ [5, 1]
    counts = np.unique_counts(pairs).counts
    assert len(counts) == 20
    assert chisquare(counts).pvalue > 0.001
