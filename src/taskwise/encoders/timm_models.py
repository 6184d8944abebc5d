"""`timm:NAME`: any image model of the timm library."""

import json
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import nn

from taskwise.config import Settings
from taskwise.encoders.pretrained import Expects
from taskwise.errors import TaskwiseError
from taskwise.networks.layers import first_line
from taskwise.pretrained.hubs import fetching

_HUB = "hf-hub:"


@dataclass(frozen=True)
class _ModelCard:
    """What timm knows of a name: its own name for the architecture, its arguments, and its data config."""

    name: str
    arguments: dict[str, Any]
    data: dict[str, Any]

    @classmethod
    def of(cls, name: str) -> Self:
        import timm

        if name.startswith(_HUB):
            with fetching(f"timm:{name}"):
                data, architecture, arguments = timm.models.load_model_config_from_hf(name.removeprefix(_HUB))
            return cls(architecture, arguments, timm.models.PretrainedCfg().to_dict() | data)
        try:
            return cls(name, {}, timm.get_pretrained_cfg(name, allow_unregistered=False).to_dict())
        except RuntimeError:
            raise TaskwiseError(
                f"timm has no model {name!r}. timm.list_pretrained() lists them; try timm:resnet18.a1_in1k, "
                "or timm:hf-hub:OWNER/NAME for a model on the Hugging Face hub."
            ) from None

    @property
    def is_resnet(self) -> bool:
        import timm

        return timm.models.model_entrypoint(self.name.partition(".")[0]).__module__ == "timm.models.resnet"

    def takes(self, side: int) -> bool:
        """Whether the network runs on images of this side. It is tried on the meta device, at no cost."""
        import timm

        with suppress(Exception), torch.device("meta"), torch.no_grad():
            model = timm.create_model(self.name, **self.arguments | {"num_classes": 0})
            model.eval()(torch.zeros(2, self.data["input_size"][0], side, side))
            return True
        return False


def is_resnet(name: str) -> bool:
    """Whether timm's model of this name comes as the stages stem, layer1 to layer4, and pool."""
    return _ModelCard.of(name).is_resnet


def describe(name: str, side: int, smallest: int) -> tuple[Expects, Settings]:
    """What the model expects, and the options that build it.

    Args:
        name: The name after `timm:`.
        side: About the side of the images at hand.
        smallest: About the side that smaller images are to be enlarged to.
    """
    card = _ModelCard.of(name)
    size, mean, std = card.data["input_size"][-1], list(card.data["mean"]), list(card.data["std"])
    options: Settings = {}
    if name.startswith(_HUB):
        options["architecture"] = json.dumps({"model_name": card.name, **card.arguments})
    if card.data["fixed_input_size"]:
        options["own_size"] = size
        size, step = (224, 14) if "dinov2" in card.name else (size, size)  # DINOv2 trained at several sizes
    else:
        # A network that joins maps of several scales needs a side that its coarsest scale divides.
        sides = {step: Expects(size, mean, std, step).size_for(side, smallest) for step in (16, 32, 64)}
        step = next((s for s in sides if card.is_resnet or sides[s] == size or card.takes(sides[s])), size)
    return Expects(size, mean, std, step, card.data["interpolation"]), options


def timm_model(
    name: str,
    side: int,
    load: bool,
    weights: str | None = None,
    architecture: str | None = None,
    own_size: int | None = None,
) -> nn.Module:
    """The model without its classifier. A ResNet comes as the stages stem, layer1 to layer4, and pool.

    Args:
        name: The name after `timm:`.
        side: The side of the images that it will get.
        load: Whether to fetch the pretrained weights. A stored run brings its own.
        weights: A local file to take them from.
        architecture: For a model of the hub, timm's arguments as JSON, which build a stored run offline.
        own_size: The side that a model with position embeddings was trained on. For another, timm resamples
            them.
    """
    import timm

    arguments = json.loads(architecture) if architecture and not load else {"model_name": name}
    arguments |= {"num_classes": 0} if own_size in (None, side) else {"num_classes": 0, "img_size": side}
    local = {"file": weights, "custom_load": False, "source": ""} if weights else None
    with fetching(f"timm:{name}", weights):
        try:
            model = timm.create_model(pretrained=load, pretrained_cfg_overlay=local, **arguments)
        except (TypeError, AssertionError, RuntimeError) as error:
            if own_size in (None, side):
                raise
            raise TaskwiseError(
                f"timm:{name} cannot be built for {side} px ({first_line(error)}). "
                f"Use --image-size {own_size}."
            ) from error
    if type(model) is not timm.models.ResNet:
        return model
    stem: nn.Module = nn.Sequential(model.conv1, model.bn1, model.act1, model.maxpool)
    stages = OrderedDict(stem=stem)
    stages |= {f"layer{n}": getattr(model, f"layer{n}") for n in range(1, 5)} | {"pool": model.global_pool}
    network = nn.Sequential(stages)
    last = f"layer4.{len(model.layer4) - 1}.{'act3' if hasattr(model.layer4[-1], 'act3') else 'act2'}"
    network.activations = [last]  # type: ignore[assignment]
    return network
