import copy

import pytest
import torch
from torch import nn

from taskwise.encoders import Conv4, ResNet6, ResNet12
from taskwise.encoders.resnet12 import DropBlock


@pytest.mark.parametrize(
    ("kind", "side", "width"),
    [(Conv4, 32, 256), (Conv4, 84, 1600), (ResNet12, 32, 2560), (ResNet12, 84, 16000)],
)
def test_feature_widths_are_the_published_ones(kind, side, width):
    assert kind((3, side, side)).eval()(torch.zeros(1, 3, side, side)).shape == (1, width)


def test_resnet6_is_its_pooling_blocks_when_the_residuals_add_nothing():
    network, images = ResNet6((3, 32, 32), 4).eval(), torch.randn(2, 3, 32, 32)
    blocks = nn.Sequential(network.block1, network.block2, network.block3, network.block4, nn.Flatten())
    assert network(images).shape == (2, 32 * 2 * 2)
    assert not torch.allclose(network(images), blocks(images))
    for residual in (network.residual2, network.residual3):
        nn.init.zeros_(residual[0].weight)
    assert torch.equal(network(images), blocks(images))


def test_dropblock_zeroes_whole_squares_and_counts_training_passes_only():
    torch.manual_seed(0)
    block = DropBlock(3, rate=0.1, ramp=1)
    output = block(torch.ones(50, 20, 12, 12))
    dropped = (output == 0).float()
    corners = -nn.functional.max_pool2d(-dropped, 3, 1)
    assert torch.equal(nn.functional.max_pool2d(nn.functional.pad(corners, [2] * 4), 3, 1), dropped)
    assert float(dropped.mean()) == pytest.approx(0.1, abs=0.015)
    assert float(output.mean()) == pytest.approx(1, abs=1e-4)
    block.eval()(output)
    assert block.state_dict()["passes"] == 1


@pytest.mark.parametrize("channels", [1, 3])
def test_conv4s_folded_first_block_equals_its_layers_in_turn(channels):
    folded = Conv4((channels, 16, 16), 5).block1.double()
    nn.init.normal_(folded[1].weight)
    plain, images = nn.Sequential(*copy.deepcopy(folded)), (torch.randn(4, channels, 16, 16) + 1).double()
    found = []
    for block in (folded, plain):
        outputs = block(images.requires_grad_())
        slopes = torch.autograd.grad(outputs.sin().sum(), [images, *block.parameters()])
        found.append((outputs, slopes, block.state_dict()))
    torch.testing.assert_close(*found)
