"""torchvision's AlexNet, as the Feature-Critic experiments use it."""

from collections import OrderedDict

import torch
from safetensors.torch import load_file
from torch import nn

from taskwise.encoders.pretrained import IMAGENET_MEAN, IMAGENET_STD, Expects
from taskwise.pretrained.hubs import fetching

EXPECTS = Expects(224, IMAGENET_MEAN, IMAGENET_STD)


def alexnet(load: bool, weights: str | None = None) -> nn.Module:
    """The stages features, fc6 and fc7, ending with fc7's ReLU: 4,096 features.

    Args:
        load: Whether to fetch the ImageNet weights. A stored run brings its own.
        weights: A local state dict of torchvision's AlexNet, as safetensors or a PyTorch file.
    """
    from torchvision import models

    with fetching("alexnet", weights):
        model = models.alexnet(weights=models.AlexNet_Weights.IMAGENET1K_V1 if load and not weights else None)
        if load and weights:
            is_safetensors = weights.endswith(".safetensors")
            model.load_state_dict(
                load_file(weights) if is_safetensors else torch.load(weights, "cpu", weights_only=True)
            )
    features = nn.Sequential(*model.features, model.avgpool, nn.Flatten())
    fc6, fc7 = nn.Sequential(*model.classifier[:3]), nn.Sequential(*model.classifier[3:5], nn.ReLU())
    network = nn.Sequential(OrderedDict(features=features, fc6=fc6, fc7=fc7))
    network.activations = ["fc7.2"]  # type: ignore[assignment]
    return network
