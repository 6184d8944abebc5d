from dataclasses import replace

import pytest
import torch
from made import QUICK, make_clusters
from torch import nn

import taskwise
from taskwise import Examples
from taskwise.learners import Problem, Ridge
from taskwise.policies import Conditional


@pytest.fixture
def policy_and_support():
    torch.manual_seed(0)
    problem = Problem(4, None)
    policy = Conditional(Ridge(problem).hyperparameters, problem).double()
    return policy, Examples.of(torch.randn(2, 9, 4).double(), torch.arange(9).repeat(2, 1) % 3)


def test_the_conditional_policy_starts_as_the_constant_one(policy_and_support):
    policy, support = policy_and_support
    torch.testing.assert_close(policy(support), policy.shared(support))


def test_the_conditional_policy_ignores_order_and_is_bounded(policy_and_support):
    policy, support = policy_and_support
    for weight in policy.heads.parameters():
        nn.init.normal_(weight, std=30)
    order, psi = torch.randperm(9), policy(support)
    shuffled = replace(support, inputs=support.inputs[:, order], targets=(support.targets[:, order] + 1) % 3)
    torch.testing.assert_close(policy(shuffled), psi | {"weights": psi["weights"][:, order]})
    assert psi["penalty"][0] != psi["penalty"][1]
    assert psi["gates"].log().abs().max() <= 3 + 1e-9


def test_a_held_out_label_cannot_reach_its_own_prediction():
    problem = Problem(4, 1)
    learner = Ridge(problem)
    meta = taskwise.MetaLearner(
        nn.Identity(), learner, problem, Conditional(learner.hyperparameters, problem)
    )
    for weight in meta.policy.heads.parameters():
        nn.init.normal_(weight)
    support = Examples.of(torch.randn(1, 6, 4), torch.randn(1, 6, requires_grad=True))
    meta.leave_one_out(support, support.mask)[0, 2].sum().backward()
    assert support.targets.grad[0].ne(0).tolist() == [True, True, False, True, True, True]


def test_a_policy_learns_to_distrust_a_wrong_label():
    noise = {"episodes.label_noise": 0.2, "validation.label_noise": 0.2, "training.rate": 0.01}
    run = taskwise.fit(make_clusters(40), policy="conditional", steps=100, set=QUICK | noise)
    inputs, labels = make_clusters(classes=4, each=6, seed=3)
    labels[0] = 2
    assert next(iter(run.adapt((inputs, labels)).notes.distrusted)) == "row 0"
