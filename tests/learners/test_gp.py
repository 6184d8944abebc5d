"""The process's spreads, its scale for skewed amounts, and its approximations of large tasks."""

from dataclasses import replace

import numpy as np
import pytest
import references
import scipy.stats
import torch

from taskwise import Examples
from taskwise.errors import TaskwiseError
from taskwise.learners import Problem, Process
from taskwise.likelihoods.root_scale import from_root_scale, to_root_scale
from taskwise.policies import Constant

PROBLEM = Problem(2, 1)


def make_tasks(*sizes, **options):
    """Noisy waves of these sizes in one padded batch, hyperparameters that are all astray, and queries."""
    torch.manual_seed(0)
    x = torch.randn(len(sizes), max(sizes), 2).double()
    y = (2 * x[..., 0]).sin() + 0.5 * x[..., 1] + 0.3 * torch.randn(x.shape[:2])
    mask = torch.arange(max(sizes)) < torch.tensor(sizes)[:, None]
    support = Examples.of(x, y.exp() if options.get("skewed") else y, mask)
    learner = Process(PROBLEM, **options)
    policy = Constant(learner.hyperparameters, PROBLEM).double().requires_grad_(False)
    for weight in policy.parameters():
        weight += 0.3 * torch.randn_like(weight)
    return learner, support, policy(support), torch.randn(len(sizes), 50, 2).double()


def exact(support, psi, queries, task):
    kept = support.mask[task]
    values = {name: value[task].numpy() for name, value in psi.items()} | {
        "weights": np.ones(int(kept.sum()))
    }
    x, y = support.inputs[task, kept].numpy(), support.targets[task, kept].numpy()
    return references.process(x, y, queries[task].numpy(), values)


@pytest.mark.parametrize("sizes", [(0, 1, 12), (0, 12, 100)], ids=["alone", "beside a large task"])
def test_small_tasks_have_the_dense_means_and_spreads(sizes):
    learner, support, psi, queries = make_tasks(*sizes, anchors=32, rank=16)
    said = learner.fit(support, psi).distribution(queries)
    for task in np.flatnonzero(np.array(sizes) <= 16):
        mean, spread = exact(support, psi, queries, task)
        np.testing.assert_allclose(said.mean[task, :, 0], mean, atol=1e-5)
        np.testing.assert_allclose(said.spread[task], spread, rtol=1e-4)


def test_a_surprising_support_widens_every_spread():
    learner, support, psi, queries = make_tasks(8)
    calm, wild = (learner.fit(replace(support, targets=n * support.targets), psi) for n in (1, 10))
    assert (wild.distribution(queries).spread > 3 * calm.distribution(queries).spread).all()


def test_a_low_rank_leaves_the_means_and_only_widens_the_spreads():
    learner, support, psi, queries = make_tasks(100, rank=32)
    predictor, (mean, spread) = learner.fit(support, psi), exact(support, psi, queries, 0)
    said = predictor.distribution(queries)
    assert predictor.tensors["reduction"].shape == (1, 100, 32)
    np.testing.assert_allclose(said.mean[0, :, 0], mean, atol=1e-8)
    ratios = said.spread[0].numpy() / spread
    assert ratios.min() > 1 - 1e-8 and ratios.max() < 1.05


def test_a_task_of_thousands_is_near_the_exact_process():
    learner, support, psi, queries = make_tasks(1500)
    predictor, (mean, spread) = learner.fit(support, psi), exact(support, psi, queries, 0)
    said = predictor.distribution(queries)
    assert predictor.tensors["anchors"].shape == (1, 256, 2)
    assert np.sqrt(np.mean(((said.mean[0, :, 0].numpy() - mean) / spread) ** 2)) < 0.25
    np.testing.assert_allclose(said.spread[0], spread, rtol=0.15)


@pytest.mark.parametrize("skewed", [False, True])
@pytest.mark.parametrize("anchors", [8, 256])
def test_leave_one_out_equals_a_fit_that_ignores_the_example(skewed, anchors):
    learner, support, psi, _ = make_tasks(7, 12, skewed=skewed, anchors=anchors)
    left_out, task = learner.leave_one_out(support, psi), 0 if anchors < 12 else 1
    for row in range(7):
        others = support.mask & (torch.arange(12) != row)
        expected = learner.fit(replace(support, mask=others), psi)(support.inputs)[task, row]
        torch.testing.assert_close(left_out[task, row], expected, atol=1e-5, rtol=1e-5)


def test_repeated_rows_without_noise_are_solved():
    learner, support, psi, queries = make_tasks(300)
    repeated = replace(support, inputs=support.inputs.round().float())
    said = learner.fit(repeated, psi | {"noise": 0 * psi["noise"]}).distribution(queries.float())
    assert said.mean.isfinite().all() and (said.spread > 0).all()


@pytest.mark.parametrize("bend", [0.0, 1.0, 1e9])
def test_unwarping_gives_the_moments_of_the_amounts(bend):
    psi = {"bend": torch.tensor([bend]).double(), "ceiling": torch.tensor([1e9]).double()}
    amounts = torch.linspace(0, 20, 200_001).double()[None]
    below = scipy.stats.norm(1.0, 0.4).cdf(to_root_scale(amounts, psi["bend"])[0].numpy())
    chances, middles = np.diff(below), amounts[0, 1:].numpy() - 5e-5
    mean, variance = from_root_scale(torch.tensor([[1.0]]).double(), torch.tensor([[0.16]]).double(), **psi)
    assert float(mean) == pytest.approx(chances @ middles, rel=1e-3)
    assert float(variance) == pytest.approx(chances @ (middles - float(mean)) ** 2, rel=1e-2)


@pytest.mark.parametrize("skewed", [False, True])
def test_nested_predictions_equal_a_fit_to_each_beginning(skewed):
    learner, support, psi, _ = make_tasks(7, 12, skewed=skewed)
    given = torch.arange(12)[:, None] < torch.tensor([0, 1, 5])
    nested = learner.nested(support, psi, given)
    for size, first in enumerate(given.T):
        said = learner.fit(replace(support, mask=support.mask & first), psi).distribution(support.inputs)
        asked = support.mask & ~first
        torch.testing.assert_close(nested.mean[:, :, size][asked], said.mean[asked])
        torch.testing.assert_close(nested.spread[:, :, size][asked], said.spread[asked])


def test_a_support_of_zeros_gives_no_negative_amount():
    learner, support, psi, queries = make_tasks(9, skewed=True)
    said = learner.fit(replace(support, targets=0 * support.targets), psi).distribution(queries)
    assert (said.mean >= 0).all() and (said.spread > 0).all()


def test_classes_are_refused():
    with pytest.raises(TaskwiseError, match="--learner logistic"):
        Process(Problem(2, 3))


@pytest.mark.parametrize("options", [{}, {"skewed": True}, {"baseline": True, "local": 1}])
def test_the_prior_is_what_a_fit_to_no_examples_predicts(options):
    learner, support, psi, queries = make_tasks(3, 3, **options)
    empty, psi = support.emptied(), psi | {"weights": psi["weights"][:, :1]}
    torch.testing.assert_close(learner.prior(empty, psi, queries), learner.fit(empty, psi)(queries))
