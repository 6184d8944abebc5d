"""Pretraining on all classes at once, against a loss worked out from the images that the network saw."""

import numpy as np
import pytest
import torch
from scipy.special import log_softmax

from taskwise.config import DataConfig
from taskwise.data.reading import read
from taskwise.data.splits import hold_out
from taskwise.defaults.candidates import candidates
from taskwise.fitting.preparing import Prepared
from taskwise.models.assembly import assemble
from taskwise.scenarios import Classes
from taskwise.training.ranks import ALONE
from taskwise.training.whole_set import WholeSet


def unit(rows):
    rows = rows.detach().numpy()
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.mark.parametrize(("given", "turns"), [({}, 4), ({"encoder.turns": False}, 1)])
def test_each_turn_of_a_class_has_its_own_centre(photos, given, turns):
    data = read(photos, DataConfig())
    small = {"encoder.name": "resnet5", "encoder.width": 4, "training.pretrain_batch": 32}
    plain = {"training.augment": [], "training.mixed_precision": False}
    (config,) = candidates(data, small | plain | given).values()
    pool = Prepared.of(data, hold_out(data, (0.25, 0.25), 0), config.data, Classes()).pools.train
    meta, seen = assemble(config, pool.format.shape, None).train(), []
    whole_set = WholeSet(pool, meta, config)
    meta.encoder.network.register_forward_hook(lambda _, inputs, features: seen.extend([*inputs, features]))
    loss = whole_set(meta.encoder, 0, ALONE)

    label_of = {
        np.rot90(image, turn, (1, 2)).tobytes(): number * turns + turn
        for number, rows in enumerate(pool.members.values())
        for image in pool.load(torch.from_numpy(rows), meta.device).numpy()
        for turn in range(turns)
    }
    images, features = seen
    labels = np.array([label_of[image.tobytes()] for image in images.numpy()])
    assert set(labels % turns) == set(range(turns))
    centres = whole_set.centres.view(len(pool.members) * turns, -1)
    chances = log_softmax(10 * unit(features) @ unit(centres).T, axis=1)
    assert loss.item() == pytest.approx(-chances[np.arange(32), labels].mean(), rel=1e-5)
