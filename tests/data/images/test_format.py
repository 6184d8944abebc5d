import numpy as np
import pytest
import torch
from made import make_photos
from PIL import Image

from taskwise.config import DataConfig
from taskwise.data.images.format import ImageFormat
from taskwise.data.images.lists import ImageList
from taskwise.data.reading import read

PLAIN = {"size": 8, "channels": 3, "mean": [0] * 3, "std": [1] * 3}


def test_images_decoded_on_several_threads_keep_their_order_and_their_problems(tmp_path, monkeypatch):
    images = read(make_photos(tmp_path, classes=2, each=40), DataConfig()).inputs
    (tmp_path / "kind01" / "7.png").write_bytes(b"not a picture")
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    encoded = ImageFormat(**PLAIN).encode(images)
    (broken,) = encoded.unreadable
    assert images.name(broken).endswith("7.png")
    for row in encoded.readable:
        expected = Image.open(images.item(row)).resize((8, 8), Image.Resampling.BICUBIC)
        np.testing.assert_array_equal(encoded.rows[row], expected)


@pytest.mark.parametrize(("framing", "box"), [("stretch", (0, 0, 48, 16)), ("crop", (16, 0, 32, 16))])
def test_a_wide_photo_is_stretched_or_cropped_with_the_filter_asked_for(framing, box):
    photo = Image.fromarray(np.random.default_rng(0).integers(256, size=(16, 48, 3), dtype=np.uint8))
    rows = ImageFormat(**PLAIN, framing=framing, interpolation="bilinear").encode(ImageList.of([photo])).rows
    np.testing.assert_array_equal(rows[0], photo.resize((8, 8), Image.Resampling.BILINEAR, box))


def framed(page):
    plain = PLAIN | {"size": 32, "channels": 1, "mean": [0], "std": [1]}
    return 1 - ImageFormat(**plain, framing="strokes").encode(ImageList.of([page])).rows[0, ..., 0] / 255


def test_a_drawing_is_framed_alike_wherever_it_lies_and_however_large():
    corner, large = np.full((2, 200, 200), 255, np.uint8)
    corner[0:40, 0:5] = corner[35:40, 0:30] = 0
    large[50:170, 80:95] = large[155:170, 80:170] = 0
    assert np.abs(framed(corner) - framed(large)).mean() < 0.03
    assert np.average(np.arange(32), weights=framed(large).sum(1)) == pytest.approx(15.5, abs=0.3)


def test_a_frame_holds_a_far_dot_and_keeps_a_thin_stroke_thin():
    page = np.full((200, 200), 255, np.uint8)
    assert framed(page).max() == 0
    page[120:160, 98:103] = 0
    assert (framed(page).max(0) > 0.5).sum() < 0.5 * (framed(page).max(1) > 0.5).sum()
    page[40:44, 98:103] = 0
    assert framed(page)[:3].max() > 0.3
