import warnings

import pytest
import timm
import torch
from made import QUICK, make_clusters
from torch import nn

import taskwise
from taskwise import Examples, MetaLearner, TaskwiseError, TaskwiseWarning
from taskwise.config import Config, validated
from taskwise.learners import Maml, Problem
from taskwise.models.assembly import assemble


def meta_learner(network, features, **options):
    problem = Problem(features, 1)
    return MetaLearner(nn.Identity(), Maml(problem, network, **options), problem)


def through_the_head(predictor, features):
    return features @ predictor.tensors["head.weight"][0].T + predictor.tensors["head.bias"][0]


class OnceOnly(nn.Module):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x * x

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(context, slope):
            return 2 * slope * context.saved_tensors[0]

    def forward(self, x):
        return self.Square.apply(x)


@pytest.mark.parametrize("kind", [nn.Hardsigmoid, OnceOnly])
def test_a_layer_without_a_second_derivative_is_named_and_trains_in_first_order(kind):
    network = nn.Sequential(nn.Hardsigmoid(), nn.Linear(8, 4), nn.Sequential(nn.Tanh(), kind()))
    with pytest.raises(TaskwiseError, match=rf"layer network\.2\.1 \({kind.__name__}\).*learner\.order=1"):
        taskwise.fit(make_clusters(), encoder=network, learner="maml", steps=1)
    run = taskwise.fit(
        make_clusters(), encoder=network, learner="maml", steps=1, set=QUICK | {"learner.order": 1}
    )
    assert run.history["loss"].notna().all()


@pytest.mark.parametrize("name", ["efficientnet_b0", "mobilenetv3_small_050"])
def test_with_running_statistics_a_whole_timm_network_starts_as_itself(name):
    network, images = timm.create_model(name, num_classes=0).eval(), torch.randn(2, 2, 3, 32, 32)
    meta = meta_learner(network, network.head_hidden_size, steps=1, rate=1e-30, statistics="running")
    with torch.no_grad():
        predictor = meta.fit(Examples.of(images, torch.randn(2, 2)))
        torch.testing.assert_close(predictor(images)[0], through_the_head(predictor, network(images[0])))


def test_one_example_has_no_spread_and_does_not_blow_up_its_queries():
    network, queries = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4)).eval(), torch.randn(1, 5, 3)
    predictor = meta_learner(network, 4, rate=1e-30).fit(Examples.of(torch.randn(1, 1, 3), torch.randn(1, 1)))
    torch.testing.assert_close(predictor(queries)[0], through_the_head(predictor, network(queries[0])))


def test_memory_is_reckoned_from_the_network_and_a_large_need_is_announced():
    config = validated(Config, {"encoder.name": "conv4", "learner.name": "maml"})
    meta = assemble(config, (3, 84, 84), None, load=False)
    assert meta.learner.footprint(1, 3 * 84 * 84) > 2 * 64 * 84 * 84
    support = Examples.of(torch.zeros(()).expand(1, 500, 3, 84, 84), torch.arange(500)[None] % 2)
    with warnings.catch_warnings(action="error"), pytest.raises(TaskwiseWarning, match="about 7 GB"):
        meta.fit(support)


def test_attention_is_switched_back_to_its_fused_kernels():
    layer = nn.TransformerEncoderLayer(2, 2, 4, batch_first=True)
    meta_learner(nn.Sequential(layer, nn.Flatten()), 6).fit(
        Examples.of(torch.randn(2, 4, 3, 2), torch.randn(2, 4))
    )
    assert torch.backends.mha.get_fastpath_enabled() and torch.backends.cuda.flash_sdp_enabled()
