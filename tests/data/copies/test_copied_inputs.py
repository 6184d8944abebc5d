"""Copies of images, texts and arrays are left out, in whichever class, part or domain they lie."""

import io
import shutil

import numpy as np
import pytest
from made import make_clusters, make_domains, make_photos
from PIL import Image

from taskwise import TaskwiseError
from taskwise.config import DataConfig
from taskwise.data.copies import Sketch, originals, without_copies, without_trained
from taskwise.data.reading import read
from taskwise.domains.reading import read_domains

CONFIG = DataConfig()
LABELS = list("aaaabbbbcccc")


def pictures(seed=0):
    blobs = np.random.default_rng(seed).integers(30, 220, (12, 6, 6, 3), np.uint8)
    return [Image.fromarray(blob).resize((64, 64)) for blob in blobs]


def as_jpeg(image):
    image.save(file := io.BytesIO(), "JPEG", quality=80)
    return file.getvalue()


def kept(inputs, labels):
    return originals(read((inputs, labels), CONFIG), CONFIG).tolist()


@pytest.mark.parametrize(
    "copy",
    [as_jpeg, lambda image: image.resize((40, 40)), lambda image: image.point(lambda value: value + 8)],
    ids=["jpeg", "resized", "brighter"],
)
@pytest.mark.parametrize("labels", [LABELS, list("aaabbbbcccca"), list("ddddeeeeffff")])
def test_near_copies_of_images_are_left_out_in_any_class(copy, labels):
    assert kept(pictures() + list(map(copy, pictures())), LABELS + labels) == list(range(12))


def test_images_that_are_all_much_alike_or_plain_or_unreadable_are_not_copies():
    noise = np.random.default_rng(0).normal(0, 4, (12, 64, 64, 3))
    belt = [Image.fromarray(frame.astype(np.uint8)) for frame in np.asarray(pictures()[0]) + noise]
    greys = [Image.new("L", (20, 20), 20 * n) for n in range(12)]
    for images in (belt, greys, [*pictures()[:10], b"broken", b"broken"]):
        assert len(kept(images, LABELS)) == 12


def test_of_an_image_in_two_parts_the_training_one_stays(tmp_path):
    make_photos(tmp_path / "train", 2)
    make_photos(tmp_path / "all", 4)
    (tmp_path / "test").mkdir()
    for name in ("kind02", "kind03"):
        (tmp_path / "all" / name).rename(tmp_path / "test" / name)
    shutil.rmtree(tmp_path / "all")
    shutil.copy(tmp_path / "train" / "kind00" / "0.png", tmp_path / "test" / "kind02" / "copy.png")
    assert list(map(len, without_copies(read(tmp_path, CONFIG), CONFIG).units.values())) == [6] * 4


def test_texts_are_compared_without_case_and_spacing_and_empty_ones_are_not():
    texts = ["Lost my card", "", "สวัสดี", "ขอบคุณ", "lost  my CARD ", "", "Lost my cart", "Lost my\ncard"]
    assert kept(texts, list("aaaaaabb")) == [0, 1, 2, 3, 5, 6]


@pytest.mark.parametrize("width", [8, 200])
def test_a_copied_array_is_left_out_in_another_class_too(width):
    inputs, labels = make_clusters(width=width)
    assert kept(np.concatenate([inputs, inputs[::7]]), [*labels, *labels[::-7]]) == list(range(400))


def test_coarse_arrays_repeat_by_chance():
    inputs, labels = make_clusters(width=3)
    assert len(kept(inputs > 0, labels)) == 400


def test_a_copy_in_another_domain_is_left_out_and_a_copied_domain_is_refused():
    inputs, labels, domains = make_domains()
    clean = read_domains((inputs, labels, domains), CONFIG)
    rows = np.r_[:180, :60]
    copied = read_domains((inputs[rows], labels[rows], [*domains, *"c" * 60]), CONFIG)
    assert copied.data.parts.tolist() == clean.data.parts.tolist()
    with pytest.raises(TaskwiseError, match="Every example of d is a copy"):
        read_domains((inputs[rows], labels[rows], [*domains, *"d" * 60]), CONFIG)


def test_a_trained_class_is_known_by_its_images_or_by_a_name_that_is_a_word():
    old = read((pictures(), ["cat"] * 4 + ["class1"] * 4 + ["class2"] * 4), CONFIG)
    sketch = Sketch.restored(Sketch.of(old, CONFIG).tensors())
    resized = [image.resize((48, 48)) for image in pictures()[8:]]
    new = read((pictures(1) + resized, np.repeat(["cat", "class1", "dog", "renamed"], 4)), CONFIG)
    assert list(without_trained(new, CONFIG, list(old.units), sketch).units) == ["class1", "dog"]
    assert list(without_trained(new, CONFIG, list(old.units), None).units) == ["dog", "renamed"]
