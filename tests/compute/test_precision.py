"""bfloat16, which these tests emulate where the hardware lacks it."""

import numpy as np
import pytest
import torch
from made import QUICK, make_photos

import taskwise
from taskwise.compute import precision
from taskwise.config import DataConfig
from taskwise.data.images.format import ImageFormat
from taskwise.data.pool import Pool
from taskwise.data.reading import read
from taskwise.encoders import Conv4
from taskwise.evaluation.features import through_frozen


@pytest.fixture
def hardware(monkeypatch):
    return lambda native: monkeypatch.setattr(precision, "has_bfloat16", lambda device: native)


def test_it_is_used_where_the_hardware_has_it_and_can_be_turned_off(hardware, photos):
    def weights(native, **settings):
        hardware(native)
        run = taskwise.fit(photos, steps=2, set=QUICK | {"encoder.width": 4} | settings)
        return torch.cat([weight.flatten() for weight in run.metalearner.parameters()])

    plain = weights(False)
    assert torch.equal(weights(True, **{"training.mixed_precision": False}), plain)
    assert not torch.equal(weights(True), plain)


def test_a_model_answers_the_same_on_any_hardware(hardware, photo_run, photos):
    answers = []
    for native in (True, False):
        hardware(native)
        answers.append(taskwise.load(photo_run).adapt(photos).predict_proba(photos))
    np.testing.assert_array_equal(*answers)


def test_each_precision_has_its_own_cached_features(hardware, tmp_path):
    form, network = ImageFormat(size=16, channels=3, mean=[0] * 3, std=[1] * 3), Conv4((3, 16, 16), 4)
    rows = form.encode(read(make_photos(tmp_path, classes=2, each=100), DataConfig()).inputs).rows
    pool = Pool.of_inputs(rows, form)
    hardware(True)
    lowered, full = (
        through_frozen(pool, network, torch.device("cpu"), mixed).rows.features for mixed in (True, False)
    )
    assert lowered.filename != full.filename
    assert 0 < np.linalg.norm(lowered - full) < 0.03 * np.linalg.norm(full)


def test_the_first_blocks_statistics_stay_in_full_precision():
    images, variances = 3 + torch.randn(8, 3, 16, 16), []
    for lowered in (True, False):
        torch.manual_seed(0)
        network = Conv4((3, 16, 16), 4)
        with torch.autocast("cpu", torch.bfloat16, enabled=lowered):
            network(images)
        variances.append(network.block1[1].running_var)
    assert torch.equal(*variances)
