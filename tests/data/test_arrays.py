"""Inputs as researchers have them."""

import numpy as np
import pytest
import torch
from made import QUICK
from PIL import Image
from torch import nn
from torch.utils.data import Dataset, IterableDataset, Subset
from torchvision.datasets import ImageFolder
from zoo import Sentences

import taskwise
from taskwise import TaskwiseError
from taskwise.config import DataConfig
from taskwise.data.reading import fingerprint, read


class Made(Dataset):
    def __init__(self, item, count=120):
        self.item, self.count = item, count

    def __len__(self):
        return self.count

    def __getitem__(self, n):
        return self.item(n)


class Streamed(IterableDataset):
    def __iter__(self):
        return ((torch.ones(2), n % 3) for n in range(9))


@pytest.mark.parametrize(
    "item",
    [
        lambda n: (torch.full((2,), n / 2), torch.tensor(n % 3), f"t{n % 2}"),
        lambda n: [np.full(2, n / 2), np.array([n % 3]), f"t{n % 2}"],
        lambda n: {"task": f"t{n % 2}", "label": n % 3, "signal": [n / 2, n / 2]},
    ],
)
def test_tuples_lists_and_dicts_are_read_as_the_arrays_that_they_hold(item):
    rows = np.arange(120)
    arrays = read((np.outer(rows / 2, [1, 1]), rows % 3, [f"t{n % 2}" for n in rows]), DataConfig())
    assert fingerprint(read(Made(item), DataConfig())) == fingerprint(arrays)


def test_pil_images_are_images_and_an_image_folder_is_read_by_its_paths(photos):
    folder = ImageFolder(photos)
    by_path, opened = read(folder, DataConfig()), read(Subset(folder, range(40)), DataConfig())
    assert (by_path.kind, by_path.inputs.item(0)) == ("images", folder.samples[0][0])
    assert opened.kind == "images" and isinstance(opened.inputs.item(0), Image.Image)
    assert opened.labels.tolist() == by_path.labels[:40].tolist() == folder.targets[:40]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (Made(lambda n: {"ids": [n], "mask": [1], "label": 0}), "keys ids, mask, label.*one input"),
        (Made(lambda n: torch.ones(2)), "have 1 parts"),
        (Made(lambda n: (torch.ones(2), torch.ones(2))), r"label or task of shape \(2,\)"),
        (Made(lambda n: (torch.ones(2 + n % 2, 3), 0)), r"from \(2, 3\) to \(3, 3\).*data.pad=0"),
        (Made(lambda n: ((torch.ones(2), torch.ones(3)), 0)), "array of numbers"),
        (Made(None, count=0), "empty"),
        (Streamed(), "tuple\\(zip"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_remedy(data, message):
    with pytest.raises(TaskwiseError, match=message):
        read(data, DataConfig())


def test_the_remedy_for_a_stream_works():
    assert read(tuple(zip(*Streamed(), strict=True)), DataConfig()).labels.tolist() == [0, 1, 2] * 3


def test_token_ids_of_uneven_length_reach_the_module_as_padded_integers():
    module, seen = Sentences(), set()
    module.register_forward_pre_hook(lambda _, inputs: seen.add(inputs[0].dtype))
    data = Made(lambda n: (torch.arange(1 + n % 4) + 1 + n % 5, n % 20))
    run = taskwise.fit(data, encoder=module, steps=1, set=QUICK | {"data.pad": 0})
    model = run.adapt(([[1, 2], [7], [1, 3, 2], [8, 7]], ["low", "high"] * 2))
    assert seen == {torch.long}
    alone = model.predict_proba(np.array([[3, 1, 0, 0]]))
    np.testing.assert_allclose(model.predict_proba([[3, 1], [2, 2, 2]])[:1], alone, atol=1e-6)
    np.testing.assert_allclose(model.predict_proba(Made(lambda n: {"ids": [3, 1]}, 1)), alone, atol=1e-6)
    for queries, message in (([[1] * 5], "5 steps"), ([[1.5]], "whole numbers"), ([[9]], "vocabulary")):
        with pytest.raises(TaskwiseError, match=message):
            model.predict(queries)


def test_counts_are_not_taken_for_ids():
    counts, labels = np.random.default_rng(0).integers(9, size=(120, 3)), np.arange(120) % 20
    run = taskwise.fit((counts, labels), encoder=nn.Linear(3, 4), steps=1, set=QUICK)
    assert len(run.adapt((counts[:2], labels[:2])).predict(counts[:3] + 0.5)) == 3
    assert fingerprint(read((counts, labels), DataConfig())) == fingerprint(
        read((1.0 * counts, labels), DataConfig())
    )
