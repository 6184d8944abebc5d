"""`hf:NAME`: a vision model of the transformers library."""

import json
from types import ModuleType
from typing import Any, final

from torch import Tensor, nn

from taskwise.encoders.pretrained import IMAGENET_MEAN, IMAGENET_STD, Expects, fetching
from taskwise.errors import TaskwiseError


def _transformers() -> ModuleType:
    try:
        import transformers
    except ImportError:
        raise TaskwiseError(
            'hf: encoders need transformers. Install the extra: pip install ".[hf]".'
        ) from None
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def describe(name: str, weights: str | None = None) -> tuple[Expects, str]:
    """What the model expects, and its architecture as JSON, which lets a stored run be built offline."""
    library = _transformers()
    with fetching(f"hf:{name}", weights):
        config = library.AutoConfig.from_pretrained(weights or name)
        card, _ = library.ImageProcessingMixin.get_image_processor_dict(weights or name)
    size: Any = card.get("crop_size") or card.get("size") or 224
    side = size if isinstance(size, int) else min(size.values())
    step = config.patch_size if config.model_type == "dinov2" else side if "patch_size" in config else 32
    mean, std = card.get("image_mean", IMAGENET_MEAN), card.get("image_std", IMAGENET_STD)
    return Expects(side, mean, std, step), config.to_json_string(use_diff=False)


@final
class _Pooled(nn.Module):
    """The class token of a transformer, or the pooled map of a convolutional network."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        states = self.model(pixel_values=images).last_hidden_state
        return states[:, 0] if states.ndim == 3 else states.mean((2, 3))


@final
class _ClassToken(nn.Module):
    def forward(self, tokens: Tensor) -> Tensor:
        return tokens[:, 0]


@final
class _Layer(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, tokens: Tensor) -> Tensor:
        result = self.layer(tokens)
        return result[0] if isinstance(result, tuple) else result  # a tuple in older releases


def hf_model(name: str, load: bool, architecture: str, weights: str | None = None) -> nn.Module:
    """DINOv2 comes as the stages embeddings, layer1 onwards, and pool; any other model as one stage."""
    library = _transformers()
    with fetching(f"hf:{name}", weights):
        if load:
            model = library.AutoModel.from_pretrained(weights or name).float()
        else:
            model = library.AutoModel.from_config(library.AutoConfig.for_model(**json.loads(architecture)))
    if model.config.model_type != "dinov2":
        return _Pooled(getattr(model, "vision_model", model))
    network = nn.Sequential()
    network.add_module("embeddings", model.embeddings)
    for number, layer in enumerate(model.encoder.layer, 1):
        network.add_module(f"layer{number}", _Layer(layer))
    network.add_module("pool", nn.Sequential(_ClassToken(), model.layernorm))
    return network
