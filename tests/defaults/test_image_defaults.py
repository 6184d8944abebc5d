"""The network that images get from scratch."""

import shutil

import numpy as np
import pytest
from PIL import Image

from taskwise.config.options import data_config
from taskwise.data.reading import read_data
from taskwise.defaults.candidates import candidates


@pytest.fixture(scope="module")
def drawings(photos, tmp_path_factory):
    """The folders of `photos`, with a black stroke on white in place of each photo."""
    folder = shutil.copytree(photos, tmp_path_factory.mktemp("drawn") / "drawings")
    for offset, path in enumerate(sorted(folder.rglob("*.png"))):
        Image.fromarray(255 - 255 * np.eye(64, k=offset % 32, dtype=np.uint8)).save(path)
    return folder


@pytest.mark.parametrize(
    ("kind", "given", "name", "options"),
    [
        ("photos", {}, "resnet5", {"width": 48}),
        ("photos", {"encoder.name": "conv4"}, "conv4", {}),
        ("photos", {"encoder.width": 8}, "conv4", {"width": 8}),
        ("photos", {"learner.name": "maml"}, "conv4", {}),
        ("photos", {"encoder.name": "resnet6"}, "resnet6", {}),
        ("drawings", {}, "resnet5", {"width": 24, "features": 64}),
        ("drawings", {"encoder.name": "conv4"}, "conv4", {"width": 40}),
        ("drawings", {"encoder.width": 8}, "conv4", {"width": 8}),
    ],
)
def test_the_pixels_choose_the_network_unless_the_user_does(request, kind, given, name, options):
    data = read_data(request.getfixturevalue(kind), data_config(given))
    (config,) = candidates(data, given).values()
    assert (config.encoder.name, config.encoder.options) == (name, options)


@pytest.mark.parametrize(
    ("given", "turns"),
    [
        ({}, True),
        ({"learner.name": "ridge"}, True),
        ({"training.pretrain": 0}, False),
        ({"episodes.ways": 5}, False),
        ({"encoder.name": "conv4"}, False),
        ({"learner.name": "reconstruction"}, False),
    ],
)
def test_a_photos_turns_are_joined_only_where_training_shows_them(photos, given, turns):
    (config,) = candidates(read_data(photos, data_config(given)), given).values()
    assert config.encoder.turns is turns
