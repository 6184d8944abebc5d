import warnings

import numpy as np
import pytest
import torch
from made import QUICK, make_clusters
from torch import nn

import taskwise
from taskwise import TaskwiseError, TaskwiseWarning
from taskwise.encoders import Embedding, own_module
from taskwise.encoders.own_module import adopt


class Applied(nn.Module):
    def __init__(self, function, layer=None):
        super().__init__()
        self.function, self.layer = function, layer or nn.Identity()

    def forward(self, x):
        return self.function(self.layer(x))


def untracked():
    return nn.Sequential(nn.Linear(8, 4), nn.BatchNorm1d(4, track_running_stats=False))


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Sequential(nn.Linear(2, 2), nn.LSTM(2, 3)), r"layer 1 \(LSTM\) returns a tuple.*Wrap it"),
        (Applied(lambda x: {"features": x}), "returns a dict"),
        (Applied(lambda x: x.transpose(0, 1)), r"shape \(5, 4, 2\).*batch_first=True"),
        (nn.Sequential(nn.Tanh(), nn.Linear(3, 2)), r"layer 1 \(Linear\) says: mat1"),
        (nn.Embedding(5, 2), "pass them as integers"),
        (nn.MultiheadAttention(2, 1), "forward takes one"),
    ],
)
def test_what_cannot_be_an_encoder_is_refused_by_name(module, message):
    with pytest.raises(TaskwiseError, match=message):
        adopt(module, torch.rand(4, 5, 2), normalised_per_task=False, stored=False)


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.BatchNorm1d(5, track_running_stats=False), "track_running_stats=True"),
        (Applied(lambda outputs: outputs[0], nn.GRU(2, 3)), r"layer layer \(GRU\).*batch_first=True"),
        (Applied(nn.functional.dropout), "training=self.training"),
        (Applied(lambda x: x - x.mean(0)), "mixes the rows"),
        (Applied(lambda x: x + torch.arange(len(x))[:, None, None]), "mixes the rows"),
    ],
)
def test_a_module_that_lets_queries_see_each_other_is_refused(module, message):
    torch.manual_seed(0)
    with pytest.raises(TaskwiseError, match=message):
        adopt(module, torch.rand(4, 5, 2), normalised_per_task=False, stored=False)


def test_maml_makes_batch_statistics_inductive_and_needs_no_warning():
    inputs, labels = make_clusters()
    with warnings.catch_warnings(action="error", category=TaskwiseWarning):
        run = taskwise.fit((inputs, labels), encoder=untracked(), learner="maml", steps=1, set=QUICK)
    model = run.adapt((inputs[15:25], labels[15:25]))
    np.testing.assert_allclose(model.predict_proba(inputs[:1]), model.predict_proba(inputs)[:1], atol=1e-6)


def test_under_maml_batch_statistics_hide_no_other_mixing():
    module = nn.Sequential(untracked(), Applied(lambda x: x.softmax(0)))
    with pytest.raises(TaskwiseError, match="mixes the rows"):
        adopt(module, torch.rand(4, 8), normalised_per_task=True, stored=False)


def test_dropout_and_running_statistics_are_accepted():
    adopt(nn.Sequential(nn.Dropout(), nn.BatchNorm1d(8)), torch.rand(4, 8), False, stored=False)


def test_fit_refuses_a_mixing_module_and_a_run_stored_with_one_still_opens(tmp_path, monkeypatch):
    inputs, labels = make_clusters()
    with pytest.raises(TaskwiseError, match="track_running_stats=True"):
        taskwise.fit((inputs, labels), encoder=untracked(), steps=1, set=QUICK)
    with monkeypatch.context() as patch:
        patch.setattr(own_module, "_dependence_on_batch", lambda *arguments: None)
        run = taskwise.fit((inputs, labels), encoder=untracked(), steps=1, set=QUICK, out=tmp_path)
    with pytest.warns(TaskwiseWarning, match="predicts as it did"):
        opened = taskwise.load(tmp_path, encoder=untracked())
    before, after = (each.adapt((inputs[15:25], labels[15:25])) for each in (run, opened))
    np.testing.assert_allclose(before.predict_proba(inputs), after.predict_proba(inputs), atol=1e-6)
    with pytest.raises(TaskwiseError, match=r"\(BatchNorm1d\) says: Expected more than 1 value"):
        after.predict(inputs[:1])


def test_lazy_sparse_and_squeezing_layers_train_and_the_users_module_is_left_alone():
    words = Applied(lambda vectors: vectors.sum(1), nn.Embedding(9, 3, sparse=True))
    module = nn.Sequential(words, nn.LazyLinear(4), Applied(torch.squeeze))
    ids, labels = np.random.default_rng(0).integers(9, size=(200, 5)), np.arange(200) % 20
    run = taskwise.fit((ids, labels), encoder=module, steps=2, set=QUICK)
    assert run.adapt((ids[:2], labels[:2])).predict(ids[:1]).tolist() == [0]
    assert module.training and words.layer.sparse and nn.parameter.is_lazy(module[1].weight)


def test_a_frozen_prefix_is_not_split_off_where_a_layer_is_used_twice():
    activation = nn.ReLU()
    network = nn.Sequential(nn.Linear(2, 2), activation, nn.Linear(2, 2), activation)
    assert Embedding(network, "2").split() is None


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_is_refused():
    with pytest.raises(TaskwiseError, match="as it was before"):
        adopt(torch.jit.script(nn.Linear(2, 2)), torch.rand(4, 2), normalised_per_task=False, stored=False)
