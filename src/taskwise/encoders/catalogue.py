"""The table of encoders, and building one from its name and settings."""

from collections.abc import Callable
from typing import Any

from torch import nn

from taskwise.config import EncoderConfig, Settings, build_part, resolve_class
from taskwise.encoders import alexnet, hf_models, timm_models
from taskwise.encoders.conv4 import Conv4
from taskwise.encoders.convolution import require_images
from taskwise.encoders.history import History
from taskwise.encoders.mlp import Mlp, Wide
from taskwise.encoders.pooled import Pooled
from taskwise.encoders.pretrained import is_pretrained
from taskwise.encoders.resnet5 import ResNet5
from taskwise.encoders.resnet6 import ResNet6
from taskwise.encoders.resnet12 import ResNet12
from taskwise.encoders.trees import Trees
from taskwise.pretrained.sentences.network import sentence_model


def _identity(shape: tuple[int, ...]) -> nn.Module:
    return nn.Sequential()


ENCODERS: dict[str, Callable[..., nn.Module]] = {
    "identity": _identity,
    "mlp": Mlp,
    "wide": Wide,
    "trees": Trees,
    "pooled": Pooled,
    "history": History,
    "conv4": Conv4,
    "resnet5": ResNet5,
    "resnet6": ResNet6,
    "resnet12": ResNet12,
}
GROWN = ("trees", "pooled", "history")
"""The encoders with a part that is fitted to the training rows before meta-training."""

_PRETRAINED: dict[str, Callable[..., nn.Module]] = {
    "timm": timm_models.timm_model,
    "hf": hf_models.hf_model,
    "alexnet": alexnet.alexnet,
}


def build_network(config: EncoderConfig, shape: tuple[int, ...], load: bool = True) -> nn.Module:
    """Build the named network for inputs of this shape. Pretrained weights are fetched only with `load`."""
    library, _, model = config.name.partition(":")
    make: Callable[..., nn.Module]
    given: tuple[Any, ...]
    if "card" in config.options:
        make, given = sentence_model, (load,)
    elif is_pretrained(config.name):
        require_images(config.name, shape, 63 if library == "alexnet" else 8)
        make = _PRETRAINED[library]
        given = (model, shape[-1], load) if model else (load,)
    else:
        make = resolve_class("encoder", config.name, ENCODERS | {"alexnet": alexnet.alexnet})
        given = (shape,) if config.name in ENCODERS else ()
    return build_part("encoder", make, config.options, *given)


def pretrained_settings(name: str, side: int, weights: str | None = None, smallest: int = 128) -> Settings:
    """The settings that prepare images as a pretrained encoder expects them.

    Args:
        name: The encoder's name.
        side: The typical side of the user's images, in pixels.
        weights: The path of a local copy of the encoder, if there is one.
        smallest: Smaller images are enlarged to about this side.
    """
    library, _, model = name.partition(":")
    if library == "hf":
        expects, options = hf_models.describe(model, weights)
    elif library == "timm":
        expects, options = timm_models.describe(model, side, smallest)
    else:
        expects, options = alexnet.EXPECTS, {}
    return {
        "encoder.name": name,
        **{f"encoder.{key}": value for key, value in options.items()},
        "data.image_size": expects.size_for(side, smallest),
        "data.channels": len(expects.mean),
        "data.mean": expects.mean,
        "data.std": expects.std,
        "data.framing": "crop",
        "data.interpolation": expects.interpolation,
    }


def is_resnet(name: str) -> bool:
    """Whether the encoder of this name is one of timm's ResNets, whose stages are layer1 to layer4."""
    return name.startswith("timm:") and timm_models.is_resnet(name.removeprefix("timm:"))
