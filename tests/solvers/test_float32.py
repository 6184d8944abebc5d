"""On MPS the solvers work in float32. Their answers there should be those of float64, to rounding."""

import sys

import pytest
import torch

from taskwise.compute.devices import precise
from taskwise.episodes import Examples
from taskwise.learners import LEARNERS, PAIRED_LEARNERS, Problem
from taskwise.learners.copula import PAST_TASKS
from taskwise.policies import Constant

SIZES = {"gp": (256, 257, 3000), "ridge": (3000,), "logistic": (3000,), "gaussian": (3000,)}
SIZES |= {"svm": (300,), "copula": (300,)}


@pytest.mark.parametrize("repeated", [False, True])
@pytest.mark.parametrize(("name", "size"), [(name, size) for name in SIZES for size in SIZES[name]])
def test_a_learner_predicts_in_float32_as_in_float64(name, size, repeated, monkeypatch):
    torch.manual_seed(0)
    inputs = torch.randn(2, size, 1).round(decimals=0 if repeated else 6)
    targets = inputs[..., 0].sin() + 0.3 * torch.randn(2, size)
    if name == "copula":
        inputs = torch.cat([inputs, 0.1 * torch.randn(2, size, 1 + PAST_TASKS)], 2)
    has_classes = name in ("logistic", "gaussian", "svm")
    problem = Problem(inputs.shape[2], 1 + has_classes)
    learner = (LEARNERS | PAIRED_LEARNERS)[name](problem)
    support = Examples.of(inputs, (targets > 0).long() if has_classes else targets)
    psi = Constant(learner.hyperparameters, problem)(support)

    double = learner.fit(support, psi).distribution(inputs[:, :50] + 0.05)
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith("taskwise") and vars(module).get("precise") is precise:
            monkeypatch.setattr(module, "precise", torch.Tensor.float)
    single = learner.fit(support, psi).distribution(inputs[:, :50] + 0.05)
    torch.testing.assert_close((single.mean, single.spread), (double.mean, double.spread), atol=5e-3, rtol=0)
