"""The encoders called `hf:NAME`, which are vision models of Hugging Face's transformers library."""

import inspect
import json
from typing import Any, Literal, final

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from taskwise.config import Settings
from taskwise.encoders.pretrained import Expects
from taskwise.errors import TaskwiseError
from taskwise.pretrained.hubs import fetching, quiet_transformers

_COLOURS = [(0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255)]


def describe(name: str, weights: str | None = None) -> tuple[Expects, Settings]:
    """Return the preprocessing that the model expects, and the options that rebuild it without a download.

    Each model's image processor rescales, shifts and reorders channels in its own way. Passing it a black, a
    red, a green and a blue image reveals all three, so that taskwise can do the same on the device.

    Args:
        name: The name after `hf:`.
        weights: A local folder that holds the model.
    """
    with quiet_transformers() as library, fetching(f"hf:{name}", weights):
        config = library.AutoConfig.from_pretrained(weights or name)
        processor = library.AutoImageProcessor.from_pretrained(weights or name)
        swatches = [Image.new("RGB", (64, 64), colour) for colour in _COLOURS]
        pixels = processor(images=swatches, return_tensors="pt")["pixel_values"].double().numpy()
    if pixels.ndim != 4 or pixels.shape[1] != 3:
        raise TaskwiseError(f"hf:{name} does not take whole RGB images. Try hf:facebook/dinov2-small.")
    size = min(pixels.shape[2:])
    black, *colours = pixels[:, :, size // 2, size // 2]
    gains = np.array(colours) - black  # gains[i, j]: how input colour i changes the model's channel j
    channels = np.abs(gains).argmax(1)
    std = 1 / gains[np.arange(3), channels]
    mean = -black[channels] * std
    vision = getattr(config, "vision_config", config)
    patch = getattr(vision, "patch_size", None)
    # The image's side must be a multiple of `step`. Of the transformers, only DINOv2 may change its size.
    step = patch if patch and config.model_type.startswith("dinov2") else size if patch else 32
    interpolation = Image.Resampling(getattr(processor, "resample", None) or Image.Resampling.BICUBIC)
    options: Settings = {"architecture": config.to_json_string(use_diff=False), "pooling": "model"}
    if channels.tolist() == [2, 1, 0]:
        options["bgr"] = True
    expects = Expects(size, mean.round(6).tolist(), std.round(6).tolist(), step, interpolation.name.lower())
    return expects, options


@final
class _FirstToken(nn.Module):
    """Pools by taking a transformer's first token, class token or not, or the mean of a feature map."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        states = self.model(pixel_values=images).last_hidden_state
        return states[:, 0] if states.ndim == 3 else states.mean((2, 3))


@final
class _Pooled(nn.Module):
    """Pools as the model's own classifier does: by its pooled output, else its class token, else the mean.

    Args:
        model: A vision model with no head.
        side: The side of the images that it will get.
        bgr: Whether the model expects the blue channel first.
    """

    def __init__(self, model: Any, side: int, bgr: bool) -> None:
        super().__init__()
        self.model, self._bgr = model, bgr
        if hasattr(getattr(model, "pooler", None), "dense"):
            model.pooler = None  # ViT's extra layer, which classifiers skip and checkpoints often lack
        self._has_class_token = any("cls_token" in name for name, _ in model.named_parameters())
        resamples = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self._resample = resamples and getattr(model.config, "image_size", side) != side
        self._patches = 0
        if hasattr(model.config, "mask_ratio") and "noise" in inspect.signature(model.forward).parameters:
            model.config.mask_ratio = 0.0  # a masked autoencoder would drop and shuffle patches at random
            self._patches = (side // model.config.patch_size) ** 2

    def forward(self, images: Tensor) -> Tensor:
        options: dict[str, Any] = {"interpolate_pos_encoding": True} if self._resample else {}
        if self._patches:
            options["noise"] = torch.arange(self._patches, device=images.device).expand(images.shape[0], -1)
        outputs = self.model(pixel_values=images.flip(1) if self._bgr else images, **options)
        if (pooled := getattr(outputs, "pooler_output", None)) is not None:
            return pooled.flatten(1)
        states = outputs.last_hidden_state
        if states.ndim == 4:
            return states.mean((2, 3))
        return states[:, 0] if self._has_class_token else states.mean(1)


@final
class _ClassToken(nn.Module):
    """Selects the class token, which is the first."""

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens[:, 0]


@final
class _Layer(nn.Module):
    """Wraps a transformer layer so that it returns only its tokens."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, tokens: Tensor) -> Tensor:
        result = self.layer(tokens)
        return result[0] if isinstance(result, tuple) else result  # older transformers return a tuple


def hf_model(
    name: str,
    side: int,
    load: bool,
    architecture: str,
    weights: str | None = None,
    pooling: Literal["model", "first"] = "model",
    bgr: bool = False,
) -> nn.Module:
    """Build a vision model that maps images to features.

    DINOv2 is split into the stages `embeddings`, `layer1`, `layer2`, ... and `pool`, so that `encoder.tune`
    can name one. Any other model is a single stage.

    Args:
        name: The name after `hf:`.
        side: The side of the images that it will get.
        load: Whether to fetch the pretrained weights. A stored run brings its own.
        architecture: The model's configuration as JSON.
        weights: A local folder that holds the model.
        pooling: `model` pools as the model itself does, and `first` takes the first token.
        bgr: Whether the model expects the blue channel first.
    """
    with quiet_transformers() as library, fetching(f"hf:{name}", weights):
        if load:
            model = library.AutoModel.from_pretrained(weights or name).float()
        else:
            config = library.AutoConfig.for_model(**json.loads(architecture))
            model = library.AutoModel.from_config(config).float()
    if model.config.model_type != "dinov2":
        vision = getattr(model, "vision_model", model)
        return _Pooled(vision, side, bgr) if pooling == "model" else _FirstToken(vision)
    network = nn.Sequential()
    network.add_module("embeddings", model.embeddings)
    for number, layer in enumerate(model.encoder.layer, 1):
        network.add_module(f"layer{number}", _Layer(layer))
    network.add_module("pool", nn.Sequential(_ClassToken(), model.layernorm))
    return network
