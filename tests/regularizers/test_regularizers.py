import numpy as np
import pytest
import torch
from made import QUICK

import taskwise
from taskwise import Examples
from taskwise.config import Config, EncoderConfig
from taskwise.learners import Bilevel, Problem, Ridge
from taskwise.models.assembly import build_encoder
from taskwise.policies import Constant
from taskwise.regularizers import L2SP, Diverse, with_norm
from taskwise.solvers.descent import descend
from taskwise.solvers.diversity import reward


@pytest.mark.parametrize(
    "name", ["identity", "mlp", "conv4", "resnet6", "resnet12", "timm:resnet10t", "timm:test_vit", "alexnet"]
)
def test_tanh_bounds_every_encoder(name):
    side = 160 if "vit" in name else 64
    config = Config(encoder=EncoderConfig(name=name), regularizers={"tanh": {}})
    features = build_encoder(config, (3, side, side), load=False).eval()(1e3 * torch.randn(2, 3, side, side))
    assert features.abs().max() <= 1
    assert features.min() < 0


@pytest.mark.parametrize("name", ["mlp", "conv4", "timm:resnet10t"])
def test_tanh_after_bounds_the_features_that_the_encoder_had(name):
    def features(regularizers):
        torch.manual_seed(0)
        config = Config(encoder=EncoderConfig(name=name), regularizers=regularizers)
        return build_encoder(config, (3, 32, 32), load=False).eval()(10 * torch.randn(2, 3, 32, 32))

    torch.testing.assert_close(features({"tanh": {"where": "after"}}), features({}).tanh())


def test_norm_weighs_against_the_mean_loss():
    problem, support = Problem(4, 1), Examples.of(torch.randn(1, 3, 4).double(), torch.randn(1, 3).double())
    learner = Ridge(problem, penalty=1e-12)
    psi = Constant(with_norm(learner.hyperparameters, 2.0), problem).double()(support)
    h, y = support.inputs[0].numpy(), support.targets[0].numpy()
    expected = h.T @ np.linalg.solve(h @ h.T + 3 * 2.0 * np.eye(3), y)
    np.testing.assert_allclose(
        learner.fit(support, psi).tensors["weight"].detach()[0, :, 0], expected, atol=1e-9
    )


def test_l2sp_is_the_papers_sum_over_matrices():
    weights = {"matrix": torch.zeros(2, 2), "bias": torch.zeros(2)}
    moved = {"matrix": torch.full((2, 2), 3.0), "bias": torch.ones(2)}
    assert float(L2SP(weights, 0.1)(moved)) == pytest.approx(3.6)
    assert float(L2SP(weights, 0.1, "all")(moved)) == pytest.approx(3.8)


def test_diverse_raises_the_smallest_singular_value():
    def smallest(weight):
        torch.manual_seed(0)
        diverse = Diverse(4, weight, memory=16, bound=2.0)
        for _ in range(96):
            wanted, setting = torch.randn(1, 4) * torch.tensor([1, 1, 1, 0.05]), diverse.setting(1)
            objective = lambda w: (w - wanted).square().sum() - reward(w[..., None], setting).sum()  # noqa: B023, E731
            head = descend(torch.func.grad(objective), torch.zeros(1, 4), torch.tensor([[0.3]]), 20, "sgd")
            diverse.remember(head[..., None])
        return torch.linalg.svdvals(diverse.heads)[-1]

    assert smallest(12.0) > 2 * smallest(0.0)


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("bound", [0.05, 10.0])
def test_a_regression_head_under_diverse_takes_autograds_steps(bias, bound):
    torch.manual_seed(0)
    x, y = torch.randn(3, 6, 4).double(), torch.randn(3, 6).double()
    setting = torch.nn.functional.pad(torch.randn(3, 4).double(), (0, 1), value=bound)
    learner = Bilevel(Problem(4, 1), bias=bias, rate=0.1)
    support = Examples.of(x, y)
    psi = Constant(learner.hyperparameters, Problem(4, 1)).double()(support) | {"diverse": setting}

    def objective(head):
        errors = (x @ head[:, :4, None])[..., 0] + bias * head[:, 4:] - y
        return errors.square().mean(1).sum() - reward(head[:, :4, None], setting).sum()

    expected = descend(torch.func.grad(objective), torch.zeros(3, 5).double(), psi["rate"][:, None], 5, "sgd")
    torch.testing.assert_close(learner.fit(support, psi).tensors["weight"][..., 0], expected[:, :4])


@pytest.mark.parametrize("learner", ["ridge", "bilevel"])
def test_all_regularizers_combine_and_each_has_an_effect(learner):
    def weights(names):
        settings = QUICK | {
            "encoder.width": 4,
            "validation.select": "last",
            "validation.calibration_episodes": 0,
        }
        return (
            taskwise.fit("sine", learner=learner, regularizer=names, steps=20, set=settings)
            .metalearner.encoder.network[0]
            .weight
        )

    names = {"tanh", "norm", "diverse", "l2sp"}
    together = weights(sorted(names))
    assert not any(torch.equal(together, weights(sorted(names - {name}))) for name in names)
