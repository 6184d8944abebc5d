"""Folders of format 1, which left out tensors that predictions depend on."""

import pytest
import timm
import torch
from safetensors.torch import save_file
from torch import nn
from zoo import ZOO

from taskwise import Examples, TaskwiseError, TaskwiseWarning
from taskwise.config import Config, validated
from taskwise.models.assembly import assemble
from taskwise.models.partial_weights import complete_weights


def as_format_1(settings, shape, network=None):
    """The configuration, the metalearner and its tensors, as MAML trained and stored them in format 1."""
    settings = settings | {"learner.name": "maml"}
    meta = assemble(validated(Config, settings | {"learner.bare_norms": True}), shape, 1, network)
    stored = {name: t for name, t in meta.state_dict().items() if not name.startswith("learner.")}
    return validated(Config, settings), meta, stored


@torch.no_grad()
def assert_same_predictions(first, second, shape):
    support = Examples.of(torch.randn(1, 3, *shape), torch.randn(1, 3))
    torch.testing.assert_close(first.fit(support)(support.inputs), second.fit(support)(support.inputs))


def test_a_pretrained_encoder_fetches_its_frozen_stages_or_says_that_they_are_missing(tmp_path):
    weights, shape = tmp_path / "weights.safetensors", (3, 16, 16)
    save_file(timm.create_model("test_resnet").state_dict(), weights)
    settings = {"encoder.name": "timm:test_resnet", "encoder.weights": str(weights), "encoder.tune": "layer4"}
    config, trained, stored = as_format_1(settings | {"learner.steps": 1}, shape)
    upgraded, meta = complete_weights(config, shape, 1, stored)
    assert_same_predictions(trained, meta, shape)
    weights.unlink()
    assert_same_predictions(trained, complete_weights(upgraded, shape, 1, meta.state_dict())[1], shape)
    with pytest.raises(TaskwiseError, match=r"left out stem\.0\.0\.weight.*Cannot load"):
        complete_weights(config, shape, 1, stored)


@pytest.mark.filterwarnings("error::taskwise.errors.TaskwiseWarning")
def test_a_built_in_encoder_makes_its_frozen_stages_from_the_seed():
    shape = (1, 16, 16)
    config, trained, stored = as_format_1({"encoder.name": "conv4", "encoder.tune": "block4"}, shape)
    assert_same_predictions(trained, complete_weights(config, shape, 1, stored)[1], shape)


def test_a_users_module_supplies_what_is_missing_with_a_warning_that_names_it():
    module = ZOO["frozen"].make()
    config, trained, stored = as_format_1({"encoder.name": "module"}, (3,), module)
    with pytest.warns(TaskwiseWarning, match=r"left out 0\.0\.weight, 0\.0\.bias"):
        meta = complete_weights(config, (3,), 1, stored, module)[1]
    assert_same_predictions(trained, meta, (3,))
    with pytest.raises(RuntimeError, match="Missing key"):  # as a folder of any later format is loaded
        assemble(config, (3,), 1, module).load_state_dict(stored)


def test_a_module_with_more_weights_than_were_stored_is_refused():
    config = validated(Config, {"encoder.name": "module"})
    stored = assemble(config, (3,), 1, nn.Linear(3, 2, bias=False)).state_dict()
    with pytest.raises(RuntimeError, match="Missing key"):
        complete_weights(config, (3,), 1, stored, nn.Linear(3, 2))
