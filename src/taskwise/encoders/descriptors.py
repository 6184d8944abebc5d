"""Making an image network give its last feature map, in place of one vector for the whole image.

The map's vector at one position is a *local descriptor*.
"""

from torch import nn

from taskwise.errors import TaskwiseError


def keep_feature_map(network: nn.Module, grid: int) -> None:
    """Replace the last stage, which pools or flattens the map, by one that averages it to `grid` x `grid`."""
    stages = [name for name, _ in network.named_children()] if isinstance(network, nn.Sequential) else []
    if stages[-1:] not in (["pool"], ["flatten"]) or not _has_convolutions(network[-2]):  # type: ignore[index]
        raise TaskwiseError(
            "encoder.grid needs a network that ends by pooling a feature map: conv4, resnet5, resnet6, "
            "resnet12, or one of timm's ResNets. Name one of those, or pass --set encoder.grid=1."
        )
    network.add_module(stages[-1], nn.AdaptiveAvgPool2d(grid))


def _has_convolutions(stage: nn.Module) -> bool:
    return any(isinstance(layer, nn.Conv2d) for layer in stage.modules())
