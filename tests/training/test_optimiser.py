"""The outer update, against its formulas."""

import pytest
import torch

from taskwise.config import TrainingConfig
from taskwise.training import Optimiser


@pytest.mark.parametrize(
    ("name", "moves"), [("plain", [1, 1]), ("momentum", [1, 1 + 0.9]), ("sgd", [1 + 0.9, 1 + 0.9 + 0.81])]
)
def test_descent_on_a_constant_gradient(name, moves):
    weight = torch.zeros(1, requires_grad=True)
    config = TrainingConfig(optimizer=name, rate=0.1, steps=2, milestones=[(0.5, 0.5)])
    optimiser = Optimiser([weight], [], config)
    for step in range(2):
        weight.sum().backward()
        optimiser.step(step)
    assert weight.item() == pytest.approx(-0.1 * moves[0] - 0.05 * moves[1])
