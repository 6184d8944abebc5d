import pytest
import timm
import torch
from made import QUICK, make_photos
from safetensors.torch import save_file
from torch import nn

import taskwise
from taskwise.encoders.alexnet import alexnet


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
        loaded._trained.method.encoder.network.layer4[0].conv1.weight, model.layer4[0].conv1.weight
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
