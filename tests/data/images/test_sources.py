"""Images as instruments, phones and programs hand them over."""

import io
import shutil

import numpy as np
import pytest
import torch
from made import make_photos
from PIL import Image

from taskwise import TaskwiseWarning
from taskwise.config import DataConfig
from taskwise.data.images.decode import pixels
from taskwise.data.images.format import ImageFormat
from taskwise.data.reading import read

RAMP = np.linspace(0, 1, 256).reshape(16, 16)
CONFIG = DataConfig(image_size=16, channels=3, mean=[0] * 3, std=[1] * 3)
FORMAT = ImageFormat(size=16, channels=3, mean=[0] * 3, std=[1] * 3, value_range="own")


@pytest.mark.parametrize(
    "values",
    [
        (RAMP * 1023).astype(np.uint16),
        (RAMP * 4095).astype(np.uint16),
        (30_000 + 500 * RAMP).astype(np.uint16),
        (RAMP * 2000 - 1000).astype(np.int32),
        (RAMP * 20 - 30).astype(np.float32),
        (RAMP / 1000).astype(np.float32),
        np.where(RAMP == 0, np.nan, RAMP).astype(np.float32),
    ],
)
def test_deep_images_keep_their_levels(values, tmp_path):
    Image.fromarray(values).save(tmp_path / "image.tif")
    np.testing.assert_allclose(pixels(tmp_path / "image.tif", 16, 1)[..., 0], 255 * RAMP, atol=1.01)


def test_deep_images_share_the_training_range():
    bright, dim, other = (Image.fromarray((RAMP * top).astype(np.uint16)) for top in (4095, 1023, 65_535))
    form = ImageFormat.fit(read(([bright, dim], ["a", "b"]), CONFIG), CONFIG)
    encoded = form.encode(form.queries([dim, other], CONFIG).inputs)
    assert encoded.rows[0].max() == 64
    assert "in training 0 to 4095" in encoded.unreadable[1]


def test_a_format_that_was_stored_without_a_range_keeps_that_of_the_type():
    form = ImageFormat(size=16, channels=1, mean=[0], std=[1])
    assert form.encode(form.queries((RAMP * 4095).astype(np.uint16), CONFIG).inputs).rows.max() == 16


def test_a_stack_is_named(tmp_path):
    page = Image.new("L", (16, 16))
    page.save(make_photos(tmp_path) / "kind00" / "stack.tif", save_all=True, append_images=[page])
    with pytest.warns(TaskwiseWarning, match=r"first page .*stack\.tif"):
        read(tmp_path, CONFIG)


def test_heif(tmp_path):
    heif = pytest.importorskip("pillow_heif", reason="needs the heif extra")
    colours = np.dstack([255 * RAMP] * 3).astype(np.uint8)
    heif.from_pillow(Image.fromarray(colours)).save(tmp_path / "photo.HEIC", quality=-1)
    np.testing.assert_allclose(
        FORMAT.encode(FORMAT.queries(tmp_path, CONFIG).inputs).rows[0], colours, atol=3
    )


def test_one_image_in_memory_is_one_image():
    colours = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
    Image.fromarray(colours).save(png := io.BytesIO(), "PNG")
    tensor = torch.from_numpy(colours).permute(2, 0, 1) / 255
    for given in (colours, colours / 255, colours.astype(int), tensor, tensor[None], png.getvalue()):
        np.testing.assert_array_equal(FORMAT.encode(FORMAT.queries(given, CONFIG).inputs).rows, [colours])
    floats = read((np.stack([colours / 255] * 2), ["a", "b"]), CONFIG)
    np.testing.assert_array_equal(FORMAT.encode(floats.inputs).rows, [colours] * 2)


def test_a_folder_within_a_class_is_part_of_it(tmp_path):
    shutil.move(make_photos(tmp_path) / "kind02", tmp_path / "kind00" / "more")
    with pytest.warns(TaskwiseWarning, match="kind00/more as kind00"):
        units = read(tmp_path, CONFIG).units
    assert {name: len(rows) for name, rows in units.items()} == {"kind00": 12, "kind01": 6}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda top: (top / "kind00" / "scan.dcm").touch(), "scan.dcm"),
        (lambda top: (top / "bird").mkdir(), "bird/"),
        (lambda top: (top / "kind00").rename(top / ".old"), r"\.old/"),
        (lambda top: shutil.copytree(top / "kind00", top / "wild" / "fox"), "deeper than others"),
    ],
)
def test_what_a_folder_holds_besides_is_named(tmp_path, change, words):
    change(make_photos(tmp_path))
    with pytest.warns(TaskwiseWarning, match=words):
        read(tmp_path, CONFIG)


def test_folders_that_are_merged_are_named(tmp_path):
    for part in ("train", "val", "valid"):
        make_photos(tmp_path / part, 1, 2)
    with pytest.warns(TaskwiseWarning, match="val/kind00, valid/kind00"):
        read(tmp_path, CONFIG)


@pytest.mark.parametrize("held_out", [8, 3])
def test_a_class_in_two_parts_is_one_training_class(tmp_path, held_out):
    make_photos(tmp_path / "train", 8, 3)
    make_photos(tmp_path / "test", held_out, 2, seed=1)
    for folder in make_photos(tmp_path / "other", 10, 2, seed=2).glob("kind0[89]"):
        folder.rename(tmp_path / "test" / folder.name)
    shutil.rmtree(tmp_path / "other")
    with pytest.warns(TaskwiseWarning, match="more than one of train/, val/ and test/: kind00"):
        data = read(tmp_path, CONFIG)
    assert list(data.units) == ["test/kind08", "test/kind09", *(f"train/kind{n:02}" for n in range(8))]
    assert len(data.units["train/kind00"]) == 5
