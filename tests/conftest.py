import os
from dataclasses import dataclass

import pytest
from made import make_photos, make_table

import taskwise
from taskwise.cli import main


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """No test reads the user's cache or data, or reaches a hub."""
    os.environ.update(
        TASKWISE_CACHE=str(tmp_path_factory.mktemp("cache")),
        TASKWISE_DATA=str(tmp_path_factory.mktemp("data")),
        TASKWISE_QUIET="1",
        HF_HUB_OFFLINE="1",
    )


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    return make_photos(tmp_path_factory.mktemp("photos"), classes=14, each=16)


@pytest.fixture(scope="session")
def table_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "shops.csv"
    make_table().to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def table_run(table_file, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "shops"
    settings = {"data.folds": 3, "validation.calibration_episodes": 60}
    taskwise.fit(table_file, out=out, task="shop", target="sales", learner="ridge", steps=100, set=settings)
    return out


@pytest.fixture(scope="session")
def photo_run(photos, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "photos"
    settings = {"encoder.width": 8, "validation.episodes": 20, "validation.calibration_episodes": 30}
    taskwise.fit(photos, out=out, steps=20, set=settings | {"data.held_out": (0.25, 0.25)})
    return out


@dataclass
class Ended:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    def run(*words):
        with pytest.raises(SystemExit) as exit_:
            main([str(word) for word in words])
        return Ended(exit_.value.code, *capsys.readouterr())

    return run
