"""What the contract leaves out: the cosine form, shared classes, and scikit-learn's discriminant."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from taskwise import Examples
from taskwise.learners import Gaussian, Problem
from taskwise.policies import Constant


def make(width, outputs=None, **options):
    random, problem = torch.Generator().manual_seed(0), Problem(width, outputs)
    learner = Gaussian(problem, **options)
    inputs = torch.randn(2, 12, width, generator=random, dtype=torch.float64) + 1
    support = Examples.of(inputs, torch.arange(12).repeat(2, 1) % 3)
    psi = Constant(learner.hyperparameters, problem).double()(support)
    return learner, support, {name: value.detach() for name, value in psi.items()}, random


def test_without_shrinkage_it_is_linear_discriminant_analysis():
    learner, support, psi, _ = make(4, shrinkage=1e-7, temperature=12 / 2e-7)  # Σ = S / 12
    x, y = support.inputs[0].numpy(), support.targets[0].numpy()
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(x, y).predict_proba(x + 0.3)
    np.testing.assert_allclose(
        learner.fit(support, psi)(support.inputs + 0.3)[0].softmax(1), expected, atol=1e-4
    )


def test_the_cosine_form_projects_on_whitened_directions():
    learner, support, psi, _ = make(20, cosine=True)
    x, y = support.inputs[0].numpy(), support.targets[0].numpy()
    means = np.array([x[y == k].mean(0) for k in range(3)])
    root = np.linalg.cholesky(np.linalg.inv(np.eye(20) + (x - means[y]).T @ (x - means[y])))
    spokes, queries = (means - means.mean(0)) @ root, (x - means.mean(0)) @ root
    lengths = np.linalg.norm(spokes, axis=1)
    expected = 2 * lengths.mean() * queries @ spokes.T / lengths
    np.testing.assert_allclose(learner.fit(support, psi)(support.inputs)[0], expected, atol=1e-9)


@pytest.mark.parametrize("width", [4, 20])
@pytest.mark.parametrize("outputs", [None, 3])
@pytest.mark.parametrize("cosine", [False, True])
def test_the_closed_form_equals_refitting(width, outputs, cosine):
    learner, support, psi, random = make(width, outputs, cosine=cosine)
    psi = {name: v + torch.rand(v.shape, generator=random) for name, v in psi.items()}
    support = replace(support, mask=torch.arange(12) < torch.tensor([[12], [8]]))
    closed = learner.leave_one_out(support, psi)
    for row in range(8):
        without = replace(support, mask=support.mask & (torch.arange(12) != row))
        torch.testing.assert_close(closed[:, row], learner.fit(without, psi)(support.inputs)[:, row])


def test_a_shared_class_that_the_support_lacks_can_be_predicted():
    learner, support, psi, _ = make(4, outputs=3)
    psi["prior"] = psi["prior"] + 20 * torch.eye(3, 4)
    predictor = learner.fit(replace(support, mask=support.targets < 2), psi)
    assert predictor(psi["prior"][:, 2:]).argmax(2).flatten().tolist() == [2, 2]
