"""Feature maps in place of pooled features, and the head that compares them."""

import numpy as np
import pytest
import torch
from made import QUICK
from torch import nn

import taskwise
from taskwise import Examples, MetaLearner
from taskwise.encoders import Mlp, ResNet5
from taskwise.encoders.descriptors import keep_feature_map
from taskwise.encoders.neck import Neck
from taskwise.errors import TaskwiseError
from taskwise.learners import Problem, Reconstruction


@pytest.mark.parametrize("side", [32, 64])
def test_the_map_averages_to_the_pooled_features(side):
    network, images = ResNet5((3, side, side), width=4).eval(), torch.randn(2, 3, side, side)
    pooled = network(images)
    keep_feature_map(network, 4)
    assert network(images).shape == (2, 48, 4, 4)
    torch.testing.assert_close(network(images).mean((2, 3)), pooled)


def test_a_network_without_a_map_is_refused():
    with pytest.raises(TaskwiseError, match="ends by pooling a feature map"):
        keep_feature_map(Mlp((3,)), 2)


def test_a_neck_on_a_map_is_a_one_by_one_convolution():
    neck, maps = Neck(3, descriptors=4), torch.randn(5, 3, 2, 2)
    nn.init.normal_(neck.weight)
    expected = nn.functional.conv2d(maps, neck.weight[..., None, None], neck.bias)
    torch.testing.assert_close(neck(maps.flatten(1)), expected.flatten(1))


def test_reconstruction_tells_apart_what_pooling_cannot_wherever_it_lies():
    """Both classes' descriptors have the same mean, and the queries have theirs in the other order."""
    maps = torch.tensor([[[2.0, 0], [2, 0], [0, 2], [0, 2]], [[2.0, 0], [0, 2], [2, 0], [0, 2]]])
    problem = Problem(8, None, descriptors=2)
    meta = MetaLearner(nn.Identity(), Reconstruction(problem, temperature=1.0), problem)
    predictor = meta.fit(Examples.of(maps.flatten(1)[None], torch.tensor([[0, 1]])))
    assert (predictor(maps.flip(2).flatten(1)[None])[0].softmax(1).diagonal() > 0.99).all()


def test_the_learner_gets_a_map_by_default_and_its_model_is_stored(photos, tmp_path):
    run = taskwise.fit(photos, learner="reconstruction", steps=3, set=QUICK | {"training.pretrain_batch": 8})
    assert (run.config.encoder.name, run.metalearner.problem.descriptors) == ("resnet5", 16)
    paths = [photos / f"kind0{kind}" / f"{number}.png" for kind in range(2) for number in range(6)]
    model = run.adapt((paths[::2], [0, 0, 0, 1, 1, 1]))
    model.save(tmp_path / "model")
    np.testing.assert_allclose(
        taskwise.load(tmp_path / "model").predict_proba(paths), model.predict_proba(paths)
    )
    assert model.predict(paths[1::2]).tolist() == [0, 0, 0, 1, 1, 1]
