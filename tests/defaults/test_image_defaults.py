"""The network that images get from scratch."""

import pytest

from taskwise.config.options import data_config
from taskwise.data.reading import read_data
from taskwise.defaults.candidates import candidates


@pytest.mark.parametrize(
    ("given", "name", "options"),
    [
        ({}, "resnet6", {"width": 32}),
        ({"encoder.name": "conv4"}, "conv4", {}),
        ({"encoder.width": 8}, "conv4", {"width": 8}),
        ({"learner.name": "maml"}, "conv4", {}),
    ],
)
def test_resnet6_is_the_default_and_a_named_network_keeps_its_meaning(photos, given, name, options):
    (config,) = candidates(read_data(photos, data_config(given)), given).values()
    assert (config.encoder.name, config.encoder.options) == (name, options)
