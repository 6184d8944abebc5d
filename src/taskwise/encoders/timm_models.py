"""`timm:NAME`: any image model of the timm library."""

from collections import OrderedDict

from torch import nn

from taskwise.encoders.pretrained import Expects, fetching
from taskwise.errors import TaskwiseError


def expects(name: str) -> Expects:
    import timm

    try:
        card = timm.get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError:
        raise TaskwiseError(
            f"timm has no model {name!r}. timm.list_pretrained() lists them; try timm:resnet18.a1_in1k."
        ) from None
    side = card.input_size[-1]
    return Expects(side, list(card.mean), list(card.std), step=side if card.fixed_input_size else 16)


def timm_model(name: str, load: bool, weights: str | None = None) -> nn.Module:
    """The model without its classifier. A ResNet comes as the stages stem, layer1 to layer4, and pool.

    Args:
        load: Whether to fetch the pretrained weights. A stored run brings its own.
        weights: A local file to take them from.
    """
    import timm

    with fetching(f"timm:{name}", weights):
        local = {"file": weights, "custom_load": False} if weights else None
        model = timm.create_model(name, pretrained=load, num_classes=0, pretrained_cfg_overlay=local)
    if type(model) is not timm.models.ResNet:
        return model
    stem: nn.Module = nn.Sequential(model.conv1, model.bn1, model.act1, model.maxpool)
    stages = OrderedDict(stem=stem)
    stages |= {f"layer{n}": getattr(model, f"layer{n}") for n in range(1, 5)} | {"pool": model.global_pool}
    network = nn.Sequential(stages)
    last = f"layer4.{len(model.layer4) - 1}.{'act3' if hasattr(model.layer4[-1], 'act3') else 'act2'}"
    network.activations = [last]  # type: ignore[assignment]
    return network
