"""Hub encoders against their libraries' own forward passes, on small models with random weights."""

import json
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import transformers as hf
from PIL import Image
from safetensors.torch import save_file

from taskwise import TaskwiseError
from taskwise.config import Config, DataConfig, validated
from taskwise.data.reading import read
from taskwise.defaults.candidates import candidates
from taskwise.encoders.catalogue import is_resnet, pretrained_settings
from taskwise.models.assembly import build_encoder
from taskwise.storage import migrations

SMALL = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
PATCHES = SMALL | {"image_size": 32, "patch_size": 8}
SQUARE = {"size": {"height": 32, "width": 32}}
CROPPED = {"size": {"shortest_edge": 32}, "crop_size": {"height": 32, "width": 32}}
STAGES = {"num_stages": 2, "hidden_sizes": [4, 8], "depths": [1, 1]}
TOWERS = {"vision_config": PATCHES, "text_config": SMALL | {"vocab_size": 8}}
MOBILE = {"hidden_sizes": [8] * 3, "neck_hidden_sizes": [8] * 7, "num_attention_heads": 2, "image_size": 32}
MOBILE |= {"initializer_range": 0.5}
EFFICIENT = {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128, "image_size": 32}
EFFICIENT |= {"initializer_range": 0.5}

# For each: the class whose head reads the features, its configuration, and its processor with its options.
FAMILIES = {
    "vit": ("ViTForImageClassification", PATCHES, "ViT", SQUARE),
    "beit": ("BeitForImageClassification", PATCHES, "Beit", SQUARE | {"do_center_crop": False}),
    "ijepa": ("IJepaForImageClassification", PATCHES, "ViT", SQUARE),
    "swin": (
        "SwinForImageClassification",
        {"image_size": 32, "embed_dim": 4, "depths": [1, 1], "num_heads": [1, 1], "window_size": 2},
        "ViT",
        SQUARE,
    ),
    "convnext": (
        "ConvNextForImageClassification",
        STAGES,
        "ConvNext",
        {"size": {"shortest_edge": 32}, "crop_pct": 1.0},
    ),
    "mobilevit": ("MobileViTForImageClassification", MOBILE, "MobileViT", CROPPED),
    "efficientnet": ("EfficientNetForImageClassification", EFFICIENT, "EfficientNet", SQUARE),
    "clip": ("CLIPModel", TOWERS, "CLIP", CROPPED),
    "siglip": ("SiglipModel", TOWERS, "Siglip", SQUARE),
    "vit_mae": ("ViTMAEModel", PATCHES, "ViT", SQUARE),
}


def saved(family, folder):
    kind, options, processor, processing = FAMILIES[family]
    torch.manual_seed(0)
    model = getattr(hf, kind)(hf.AutoConfig.for_model(family, **options)).eval()
    model.save_pretrained(folder)
    getattr(hf, f"{processor}ImageProcessor")(**processing).save_pretrained(folder)
    return model, hf.AutoImageProcessor.from_pretrained(folder)


def libraries_features(model, pixels):
    if hasattr(model, "vision_model"):
        return model.vision_model(pixel_values=pixels).pooler_output
    if not hasattr(model, "classifier"):
        model.config.mask_ratio = 0.0
        return model(pixels).last_hidden_state[:, 0]
    model.classifier = torch.nn.Identity()
    return model(pixels).logits


def encoder_of(settings, load=True):
    config, side = validated(Config, settings), settings["data.image_size"]
    return build_encoder(config, (3, side, side), load=load).eval()


def normalised(photos, settings):
    pixels = (photos / 255 - settings["data.mean"]) / settings["data.std"]
    return torch.from_numpy(pixels).float().permute(0, 3, 1, 2)


@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_a_transformers_model_gets_its_own_pixels_and_pools_its_own_way(family, tmp_path):
    model, processor = saved(family, tmp_path)
    photos = np.random.default_rng(0).integers(256, size=(2, 32, 32, 3), dtype=np.uint8)
    pixels = processor([Image.fromarray(photo) for photo in photos], return_tensors="pt")["pixel_values"]
    expected = libraries_features(model, pixels)
    settings = pretrained_settings(f"hf:{tmp_path}", 20)
    assert settings["data.image_size"] == 32
    encoder, offline = encoder_of(settings), encoder_of(settings, load=False)
    offline.load_state_dict(encoder.state_dict())
    scale = expected.abs().max()
    assert scale > 0
    for network in (encoder, offline):
        features = network(normalised(photos, settings))
        torch.testing.assert_close(features / scale, expected / scale, atol=1e-3, rtol=0)


@pytest.mark.parametrize("family", ["vit", "clip", "siglip", "vit_mae"])
def test_position_embeddings_are_resampled_for_another_size(family, tmp_path):
    saved(family, tmp_path)
    encoder = encoder_of(pretrained_settings(f"hf:{tmp_path}", 20) | {"data.image_size": 48})
    assert encoder(torch.randn(2, 3, 48, 48)).shape == (2, 8)


@pytest.mark.parametrize("version", ["1", "2"])
def test_a_stored_run_keeps_the_token_that_it_was_trained_on(version, tmp_path):
    model, _ = saved("swin", tmp_path)
    settings, images = pretrained_settings(f"hf:{tmp_path}", 32), torch.randn(2, 3, 32, 32)
    manifest = json.loads(
        (Path(__file__).parents[1] / "stored" / version / "images-run/run.json").read_text()
    )
    manifest["config"]["encoder"]["name"] = f"hf:{tmp_path}"
    migrations.upgrade(manifest, {})
    settings["encoder.pooling"] = manifest["config"]["encoder"]["pooling"]
    torch.testing.assert_close(encoder_of(settings)(images), model.swin(images).last_hidden_state[:, 0])


def test_the_callers_logging_is_left_as_it_was(tmp_path):
    saved("vit", tmp_path)
    hf.logging.set_verbosity_warning()
    hf.logging.enable_progress_bar()
    encoder_of(pretrained_settings(f"hf:{tmp_path}", 32))
    assert hf.logging.get_verbosity() == hf.logging.WARNING and hf.logging.is_progress_bar_enabled()


@pytest.mark.parametrize(
    ("name", "side", "size"),
    [
        ("resnet18.a1_in1k", 140, 144),
        ("dla34.in1k", 140, 128),
        ("vit_base_patch16_384", 32, 384),
        ("vit_small_patch14_dinov2", 32, 126),
    ],
)
def test_timm_sizes_are_ones_that_the_model_takes(name, side, size):
    assert pretrained_settings(f"timm:{name}", side)["data.image_size"] == size


def test_a_timm_transformer_takes_another_size(tmp_path):
    weights, images = tmp_path / "weights.safetensors", torch.randn(2, 3, 64, 64)
    model = timm.create_model("test_vit", num_classes=0).eval()
    save_file(timm.create_model("test_vit").state_dict() | model.state_dict(), weights)
    settings = pretrained_settings("timm:test_vit", 32) | {
        "encoder.weights": str(weights),
        "data.image_size": 64,
    }
    model.set_input_size((64, 64))
    torch.testing.assert_close(encoder_of(settings)(images), model(images))


def test_a_timm_model_of_the_hub_is_described_once_and_rebuilt_offline(monkeypatch):
    card = {"input_size": [3, 64, 64], "mean": [0.1] * 3, "std": [0.2] * 3}
    with monkeypatch.context() as patch:
        patch.setattr(timm.models, "load_model_config_from_hf", lambda name: (card, "test_resnet", {}))
        settings = pretrained_settings("timm:hf-hub:someone/model", 200)
    assert (settings["data.image_size"], settings["data.std"]) == (64, [0.2] * 3)
    assert encoder_of(json.loads(json.dumps(settings)), load=False)(torch.zeros(1, 3, 64, 64)).shape == (
        1,
        96,
    )
    with pytest.raises(TaskwiseError, match="Check the name and the connection"):
        pretrained_settings("timm:hf-hub:someone/model", 200)


def test_only_a_resnet_with_numbered_layers_counts_as_one():
    names = ["timm:resnet18.a1_in1k", "timm:resnetv2_50", "timm:resnet26t", "timm:resnet51q", "alexnet"]
    assert [is_resnet(name) for name in names] == [True, False, True, False, False]


@pytest.mark.parametrize(("tune", "rate"), [({}, None), ({"encoder.tune": "layer4"}, 1e-4)])
def test_tasks_of_images_leave_a_pretrained_encoder_frozen_or_move_it_slowly(tune, rate):
    images = [Image.new("RGB", (8, 8), (n, 0, 0)) for n in range(12)]
    data = read((images, np.arange(12.0) / 5, np.arange(12) // 3), DataConfig())
    (config,) = candidates(data, {"encoder.name": "timm:resnet18.a1_in1k"} | tune).values()
    assert config.encoder.tune == tune.get("encoder.tune", "none")
    assert rate in (None, config.training.rate)
