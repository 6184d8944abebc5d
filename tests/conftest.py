import os
import random
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from made import make_photos, make_table

import taskwise
from taskwise.cli import main


def seed_everything():
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup():
    """A fixture draws the same numbers whichever test first asks for it."""
    seed_everything()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call():
    """A test draws the same numbers whichever tests its worker ran before it."""
    seed_everything()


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
