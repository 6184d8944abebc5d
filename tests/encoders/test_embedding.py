import torch
from torch import nn

from taskwise.encoders import Conv4, Embedding


def test_a_frozen_prefix_and_the_rest_are_the_whole():
    encoder, images = Embedding(Conv4((3, 16, 16), 4), "block3", unit_length=True), torch.randn(4, 3, 16, 16)
    prefix, rest = encoder.split()
    torch.testing.assert_close(rest(prefix(images)), encoder(images))
    assert encoder.network.block1[1].num_batches_tracked == 0
    assert {name.split(".")[1] for name, weight in encoder.named_parameters() if weight.requires_grad} == {
        "block3",
        "block4",
    }


def test_joined_turns_are_as_wide_in_training_and_differ_only_in_evaluation():
    encoder, image = Embedding(nn.Flatten(), turns=True), torch.arange(4.0).view(1, 1, 2, 2)
    assert encoder(image).tolist() == [[0, 1, 2, 3] * 4]
    assert encoder.eval()(image).tolist() == [[0, 1, 2, 3, 1, 3, 0, 2, 3, 2, 1, 0, 2, 0, 3, 1]]
