import copy

import pytest
import torch
from torch import nn

from taskwise.config import Config, EncoderConfig
from taskwise.models.assembly import build_encoder
from taskwise.networks.small_maps import WideConv2d, quicken_wide_convolutions


@pytest.mark.parametrize("stride", [1, 2, (1, 2)])
@pytest.mark.parametrize("size", [(1, 1), (2, 2), (4, 5), (9, 7)])
def test_a_wide_convolution_has_pytorchs_values_and_two_derivatives(stride, size):
    plain = nn.Conv2d(3, 512, 3, stride, padding=1).double()
    wide, images = copy.deepcopy(plain), torch.randn(2, 3, *size).double().requires_grad_()
    quicken_wide_convolutions(wide)

    def results(layer):
        outputs, leaves = layer(images), [images, *layer.parameters()]
        first = torch.autograd.grad(outputs.square().sum(), leaves, create_graph=True)
        return outputs, first, torch.autograd.grad(sum(each.square().sum() for each in first), leaves)

    assert isinstance(wide, WideConv2d)
    torch.testing.assert_close(results(wide), results(plain))


@pytest.mark.parametrize(
    "options",
    [{"groups": 2}, {"dilation": 2}, {"padding": 0}, {"padding_mode": "reflect"}, {"kernel_size": 5}],
)
def test_other_convolutions_are_left_alone(options):
    layer = nn.Conv2d(4, 512, **{"kernel_size": 3, "padding": 1} | options)
    quicken_wide_convolutions(layer)
    assert type(layer) is nn.Conv2d


def test_a_resnet_gets_them_and_exports_them_as_convolutions():
    config = Config(encoder=EncoderConfig(name="timm:resnet10t"))
    stage = build_encoder(config, (3, 64, 64), load=False).network.layer4.eval()
    assert [type(stage[0].conv1), type(stage[0].conv2)] == [WideConv2d] * 2
    graph = torch.export.export(stage, (torch.randn(2, 256, 4, 4),)).graph
    assert "linear" not in str(graph)
