"""Windows neither removes nor renames a file that is open or mapped. Linux is made to refuse that too."""

import os
from contextlib import suppress
from pathlib import Path

import pytest
from made import QUICK, make_clusters, make_photos

import taskwise
from taskwise import TaskwiseError
from taskwise.config import DataConfig
from taskwise.data.images.format import ImageFormat
from taskwise.data.reading import read
from taskwise.training import Episodic

pytestmark = pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux's /proc")


def is_held(path):
    path = str(Path(path).absolute())
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if str(descriptor.readlink()) == path:
                return True
    return f" {path}\n" in Path("/proc/self/maps").read_text()


@pytest.fixture(autouse=True)
def windows(monkeypatch):
    def strict(operation):
        def refusing(*paths, **options):
            if any(map(is_held, paths)):
                raise PermissionError(13, "The file is being used by another process")
            return operation(*paths, **options)

        return refusing

    for name in ("unlink", "replace", "rename"):
        monkeypatch.setattr(os, name, strict(getattr(os, name)))


def test_a_refused_run_leaves_no_folder_behind(tmp_path):
    with pytest.raises(TaskwiseError, match="no learner"):
        taskwise.fit(make_clusters(), learner="unheard-of", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_resumed_run_replaces_the_checkpoint_that_it_read(tmp_path, monkeypatch):
    options = {"out": tmp_path / "run", "steps": 4, "set": QUICK | {"training.checkpoint_seconds": 0.0}}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        step = Episodic.step
        patch.setattr(Episodic, "step", lambda job, index: step(job, index) * (1 / (index - 2)))
        taskwise.fit(make_clusters(), **options)
    assert taskwise.fit(make_clusters(), resume=True, **options).history["step"].max() == 4


def test_the_pixel_cache_is_made_anew_while_the_old_one_is_mapped(tmp_path):
    images = read(make_photos(tmp_path, classes=2, each=100), DataConfig()).inputs
    form = ImageFormat(size=8, channels=3, mean=[0] * 3, std=[1] * 3)
    old = form.encode(images).rows
    Path(images.item(0)).write_bytes(Path(images.item(150)).read_bytes())
    new = form.encode(images).rows
    assert is_held(old.filename)
    assert (new[0] == old[150]).all() and (new[0] != old[0]).any()
