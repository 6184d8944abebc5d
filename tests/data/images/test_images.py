import shutil

import numpy as np
import pytest
import torch
from made import QUICK, make_photos
from PIL import Image

import taskwise
from taskwise import TaskwiseError
from taskwise.compute.randomness import derive
from taskwise.data.images import decode
from taskwise.data.images import format as formats
from taskwise.data.images.augment import augment
from taskwise.data.images.folders import read_image_folder
from taskwise.data.images.survey import survey

RAMP = np.tile(np.linspace(0, 255, 16).astype(np.uint8), (16, 1))


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA", "CMYK", "I;16", "EXIF"])
def test_every_mode_decodes_to_the_same_pixels(mode, tmp_path):
    path, exif = tmp_path / ("image.png" if mode == "EXIF" else "image.tiff"), Image.Exif()
    if mode == "EXIF":
        exif[0x0112] = 6
        Image.fromarray(np.rot90(RAMP)).save(path, exif=exif)
    else:
        (
            Image.fromarray(RAMP.astype(np.uint16) * 257)
            if mode == "I;16"
            else Image.fromarray(RAMP).convert(mode)
        ).save(path)
    np.testing.assert_allclose(decode.pixels(path, 16, 3), np.dstack([RAMP] * 3), atol=1)


def test_too_many_pixels_are_refused_before_decoding(tmp_path, monkeypatch):
    monkeypatch.setattr(decode, "MOST_PIXELS", 100)
    Image.fromarray(RAMP).save(tmp_path / "large.png")
    with pytest.raises(decode.Unreadable, match="more than 100 pixels"):
        decode.open_image(tmp_path / "large.png")


def test_the_cache_decodes_once_and_notices_a_changed_file(photos, tmp_path, monkeypatch):
    folder, form = (
        shutil.copytree(photos, tmp_path / "photos"),
        formats.ImageFormat(size=16, channels=1, mean=[0], std=[1]),
    )
    form.encode(read_image_folder(folder).inputs)
    with monkeypatch.context() as patch:
        patch.setattr(formats, "pixels", None)
        assert isinstance(form.encode(read_image_folder(folder).inputs).rows, np.memmap)
    Image.fromarray(RAMP).save(folder / "kind00" / "0.png")
    np.testing.assert_array_equal(form.encode(read_image_folder(folder).inputs).rows[0, ..., 0], RAMP)


@pytest.fixture
def untidy(tmp_path):
    for part, first in (("train", 0), ("val", 6), ("test", 8)):
        make_photos(tmp_path / "all", 10, 8) if not first else None
        for number in range(first, first + (2 if first else 6)):
            shutil.move(tmp_path / "all" / f"kind{number:02}", tmp_path / "set" / part / f"été {number}")
    own = tmp_path / "set" / "train" / "été 0"
    (own / "0.png").rename(own / "0.PNG")
    (own / ".DS_Store").write_bytes(b"x")
    (own / "broken.jpg").write_bytes(b"not an image")
    shutil.copytree(own, tmp_path / "set" / "__MACOSX" / "a")
    shutil.copy(own / "1.png", tmp_path / "set" / "test" / "été 8" / "copy.png")
    return tmp_path / "set"


def test_data_check_names_every_problem(untidy, cli):
    out = cli("data", "check", untidy).out
    assert "82 images in 10 classes" in out
    assert all(word in out for word in ("broken.jpg", "copy.png", ".DS_Store", "are copies"))


def test_fit_skips_an_unreadable_image_and_predict_gives_it_a_row(untidy, cli, tmp_path):
    ended = cli(
        "fit", untidy, "--out", tmp_path / "run", "--steps", 1, *(f"--set={k}={v}" for k, v in QUICK.items())
    )
    assert (ended.code, ended.err.count("broken.jpg")) == (0, 1)
    model = taskwise.load(tmp_path / "run").adapt(untidy / "val")
    table = model.predict_table(untidy / "train" / "été 0")
    assert table["prediction"].isna().tolist() == [False] * 8 + [True]
    assert table["problem"].iloc[-1].startswith("unreadable")
    with pytest.raises(TaskwiseError, match=r"broken\.jpg"):
        model.predict(untidy / "train" / "été 0")


def test_images_predict_alike_from_paths_and_from_pillow(photo_run, tmp_path):
    model = taskwise.load(photo_run).adapt(make_photos(tmp_path / "support", seed=1))
    paths = sorted(make_photos(tmp_path / "new", each=2, seed=2).glob("*/*"))
    assert model.predict(paths).tolist() == [path.parent.name for path in paths]
    np.testing.assert_allclose(
        model.predict_proba([Image.open(path) for path in paths]), model.predict_proba(paths)
    )


def test_each_image_has_its_own_draw_and_a_class_shares_its_turn():
    images, keys = torch.rand(1, 3, 16, 16).expand(8, -1, -1, -1), derive(np.arange(8))
    for kind in ("crop", "jitter", "affine"):
        assert len(augment(images, [kind], keys, keys).unique(dim=0)) > 5
    assert len(augment(images, ["flip"], keys, keys).unique(dim=0)) == 2
    turned = augment(images, ["rotations"], keys, derive(np.arange(8) // 2))
    assert torch.equal(turned[::2], turned[1::2])
    assert all(
        any(torch.allclose(own, images[0].rot90(k, (1, 2)), atol=1e-5) for k in range(4)) for own in turned
    )


def test_drawings_are_told_from_photos_by_their_pixels(photos):
    from taskwise.data.images.lists import ImageList

    strokes = Image.fromarray(255 - 255 * np.eye(64, dtype=np.uint8))
    assert survey(ImageList.of([strokes])).drawings
    assert not survey(read_image_folder(photos).inputs).drawings
