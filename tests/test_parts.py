"""Encoders, policies and regularizers."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from made import QUICK, make_clusters, make_photos
from safetensors.torch import save_file
from torch import nn

import taskwise
from taskwise import Examples, TaskwiseError
from taskwise.assembly import build_encoder
from taskwise.config import Config, EncoderConfig
from taskwise.encoders import Conv4, Embedding, ResNet12
from taskwise.encoders.alexnet import alexnet
from taskwise.encoders.resnet12 import DropBlock
from taskwise.encoders.trees import Trees
from taskwise.learners import Problem, Ridge
from taskwise.policies import Conditional, Constant
from taskwise.regularizers import L2SP, Diverse, with_norm
from taskwise.regularizers.diverse import reward
from taskwise.solvers.descent import descend


@pytest.mark.parametrize(
    ("kind", "side", "width"),
    [(Conv4, 32, 256), (Conv4, 84, 1600), (ResNet12, 32, 2560), (ResNet12, 84, 16000)],
)
def test_feature_widths_are_the_published_ones(kind, side, width):
    assert kind((3, side, side)).eval()(torch.zeros(1, 3, side, side)).shape == (1, width)


def test_dropblock_zeroes_whole_squares_and_counts_training_passes_only():
    torch.manual_seed(0)
    block = DropBlock(3, rate=0.1, ramp=1)
    output = block(torch.ones(50, 20, 12, 12))
    dropped = (output == 0).float()
    corners = -nn.functional.max_pool2d(-dropped, 3, 1)
    assert torch.equal(nn.functional.max_pool2d(nn.functional.pad(corners, [2] * 4), 3, 1), dropped)
    assert float(dropped.mean()) == pytest.approx(0.1, abs=0.015)
    assert float(output.mean()) == pytest.approx(1, abs=1e-4)
    block.eval()(output)
    assert block.state_dict()["passes"] == 1


@pytest.mark.parametrize(
    "name", ["identity", "mlp", "conv4", "resnet12", "timm:resnet10t", "timm:test_vit", "alexnet"]
)
def test_tanh_bounds_every_encoder(name):
    side = 160 if "vit" in name else 64
    config = Config(encoder=EncoderConfig(name=name), regularizers={"tanh": {}})
    features = build_encoder(config, (3, side, side), load=False).eval()(1e3 * torch.randn(2, 3, side, side))
    assert features.abs().max() <= 1
    assert features.min() < 0


def test_a_frozen_prefix_and_the_rest_are_the_whole():
    encoder, images = Embedding(Conv4((3, 16, 16), 4), "block3", unit_length=True), torch.randn(4, 3, 16, 16)
    prefix, rest = encoder.split()
    torch.testing.assert_close(rest(prefix(images)), encoder(images))
    assert encoder.network.block1[1].num_batches_tracked == 0
    assert {name.split(".")[1] for name, weight in encoder.named_parameters() if weight.requires_grad} == {
        "block3",
        "block4",
    }


def test_trees_predict_as_scikit_learn_does():
    from sklearn.ensemble import HistGradientBoostingRegressor

    random = np.random.default_rng(0)
    x = random.normal(size=(400, 3)).astype("f4")
    y, trees = np.sin(2 * x[:, 0]) * x[:, 1], Trees((3,), count=20)
    trees.grow(x, y, np.arange(400) // 20)
    model = HistGradientBoostingRegressor(max_iter=20, max_depth=4).fit(x, (y - y.mean()) / y.std())
    np.testing.assert_allclose(trees(torch.from_numpy(x))[:, -1], model.predict(x), atol=1e-5)


def test_timm_weights_from_a_local_file_label_photos_without_training(tmp_path, cli):
    torch.manual_seed(0)
    model = timm.create_model("resnet10t.c3_in1k")
    save_file(model.state_dict(), tmp_path / "weights.safetensors")
    local = ["--set", f"encoder.weights={tmp_path / 'weights.safetensors'}", "--set", "data.image_size=32"]
    support, new = make_photos(tmp_path / "support"), make_photos(tmp_path / "new", each=1, seed=1)
    assert "rough" in cli("adapt", "timm:resnet10t.c3_in1k", support, "--out", tmp_path / "model", *local).out
    assert "each left out in turn" in cli("evaluate", "timm:resnet10t.c3_in1k", support, *local).out
    (tmp_path / "weights.safetensors").unlink()
    loaded = taskwise.load(tmp_path / "model")
    assert loaded.predict(new).tolist() == ["kind00", "kind01", "kind02"]
    assert torch.equal(
        loaded._fitted.meta.encoder.network.layer4[0].conv1.weight, model.layer4[0].conv1.weight
    )


@pytest.mark.parametrize("tune", ["none", "layer4"])
def test_a_run_is_scored_beside_its_encoder_untrained(tmp_path, photos, tune):
    torch.manual_seed(0)
    name, weights = "timm:resnet10t.c3_in1k", tmp_path / "weights.safetensors"
    save_file(timm.create_model("resnet10t.c3_in1k").state_dict(), weights)
    local = QUICK | {"encoder.weights": str(weights), "data.image_size": 32}
    run = taskwise.fit(photos, encoder=name, steps=3, set=local | {"encoder.tune": tune, "training.batch": 1})
    asked = {"ways": 5, "shots": 1, "queries": 2, "episodes": 30}
    new = make_photos(tmp_path / "new", 30, each=6, seed=1, tint=190)  # washed out, so that errors occur
    alone = taskwise.evaluate(name, new, set=local, **asked)
    assert "untrained encoder" not in alone.baselines
    assert alone.mean < 1
    assert run.evaluate(new, **asked).baselines["untrained encoder"].mean == pytest.approx(
        alone.mean, abs=0.01
    )


def test_a_transformers_model_is_tuned_from_a_stage_and_reopens_offline(tmp_path, photos):
    import transformers

    config = transformers.Dinov2Config(
        hidden_size=16, num_hidden_layers=2, num_attention_heads=2, image_size=28
    )
    model = transformers.Dinov2Model(config).eval()
    model.save_pretrained(tmp_path / "dino")
    (tmp_path / "dino" / "preprocessor_config.json").write_text('{"size": 28}')
    settings = QUICK | {"encoder.weights": str(tmp_path / "dino"), "encoder.tune": "layer2"}
    taskwise.fit(photos, out=tmp_path / "run", encoder="hf:tiny", regularizer="l2sp", steps=2, set=settings)
    (tmp_path / "dino").rename(tmp_path / "gone")
    network, images = taskwise.load(tmp_path / "run").metalearner.encoder.network, torch.randn(2, 3, 28, 28)
    assert torch.equal(network.layer1.layer.mlp.fc1.weight, model.encoder.layer[0].mlp.fc1.weight)
    assert not torch.equal(network.layer2.layer.mlp.fc1.weight, model.encoder.layer[1].mlp.fc1.weight)
    network.layer2.layer.load_state_dict(model.encoder.layer[1].state_dict())
    network.pool[1].load_state_dict(model.layernorm.state_dict())
    torch.testing.assert_close(network(images), model(images).pooler_output)


def test_alexnet_loads_a_local_file(tmp_path):
    import torchvision

    model, images = torchvision.models.alexnet().eval(), torch.randn(1, 3, 64, 64)
    torch.save(model.state_dict(), tmp_path / "alexnet.pth")
    model.classifier[6] = nn.Identity()
    torch.testing.assert_close(alexnet(True, str(tmp_path / "alexnet.pth")).eval()(images), model(images))
    (tmp_path / "alexnet.pth").unlink()


def test_an_unreachable_hub_gets_one_clear_message(photos, monkeypatch, cli, tmp_path):
    def unreachable(*arguments, **named):
        raise ConnectionError("no route to the hub")

    monkeypatch.setattr(timm, "create_model", unreachable)
    ended = cli("adapt", "timm:resnet18.a1_in1k", photos, "--out", tmp_path / "model")
    assert ended.code == 2
    assert "no route to the hub" in ended.err
    assert "encoder.weights" in ended.err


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


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategy": "loo", "shots": 1}, "one shot leaves none"),
        ({"strategy": "traditional", "shots": 1}, "its own prototype"),
        ({"regularizer": "norm"}, "no such term"),
        ({"regularizer": "diverse", "learner": "svm"}, "cannot honour diverse"),
        ({"regularizer": "diverse", "set": {"regularizers.diverse.memory": 2}}, "always 0"),
        ({"learner": "rigde"}, "Did you mean 'ridge'"),
        ({"set": ["training.rat=1"]}, "no setting 'training.rat'"),
        ({"minutes": 1}, "Give one of them"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(options, message):
    with pytest.raises(TaskwiseError, match=message):
        taskwise.fit(make_clusters(), steps=1, **options)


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


@pytest.mark.parametrize("channels", [1, 3])
def test_conv4s_folded_first_block_equals_its_layers_in_turn(channels):
    folded = Conv4((channels, 16, 16), 5).block1.double()
    nn.init.normal_(folded[1].weight)
    plain, images = nn.Sequential(*copy.deepcopy(folded)), (torch.randn(4, channels, 16, 16) + 1).double()
    found = []
    for block in (folded, plain):
        outputs = block(images.requires_grad_())
        slopes = torch.autograd.grad(outputs.sin().sum(), [images, *block.parameters()])
        found.append((outputs, slopes, block.state_dict()))
    torch.testing.assert_close(*found)


def test_joined_turns_are_as_wide_in_training_and_differ_only_in_evaluation():
    encoder, image = Embedding(nn.Flatten(), turns=True), torch.arange(4.0).view(1, 1, 2, 2)
    assert encoder(image).tolist() == [[0, 1, 2, 3] * 4]
    assert encoder.eval()(image).tolist() == [[0, 1, 2, 3, 1, 3, 0, 2, 3, 2, 1, 0, 2, 0, 3, 1]]
