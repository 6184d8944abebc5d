"""Run by test_loop.py: kill a run at 20 random moments, resuming each time. Forking saves the imports."""

import os
import random
import signal
import sys
import time
from pathlib import Path

import taskwise

data, folder = sys.argv[1], Path(sys.argv[2])
SETTINGS = {
    "training.checkpoint_seconds": 0,
    "training.pretrain": 0.5,
    "training.pretrain_batch": 16,
    "encoder.widths": [2, 2, 2, 2],
    "episodes.ways": 3,
    "validation.episodes": 5,
    "validation.calibration_episodes": 0,
}


def fit(name):
    taskwise.fit(
        data, out=folder / name, encoder="resnet12", regularizer="l2sp", steps=90, set=SETTINGS, resume=True
    )


fit("alone")
random.seed(0)
checkpoint = folder / "killed" / "checkpoints" / "run.safetensors"


def stamp():
    return checkpoint.stat().st_mtime_ns if checkpoint.exists() else 0


started = time.monotonic()
fit("timed")
step = (time.monotonic() - started) / 90
for kill in range(22):
    before = stamp()
    if not (child := os.fork()):
        try:
            fit("killed")
        finally:
            os._exit(0)
    while kill % 5 and stamp() == before:  # four kills in five fall in training, and the fifth in starting
        time.sleep(0.001)
    time.sleep(random.uniform(0, 2 * step))
    os.kill(child, {1: signal.SIGTERM, 2: signal.SIGINT}.get(kill, signal.SIGKILL))
    os.waitpid(child, 0)
    assert not (folder / "killed" / "run.json").exists()
fit("killed")
