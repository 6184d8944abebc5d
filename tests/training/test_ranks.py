"""Two ranks on the loopback interface."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
import torch
from on_ranks import work
from safetensors.torch import load_file

import taskwise


def loopback():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    interface = "lo0" if sys.platform == "darwin" else "lo"
    return os.environ | {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "GLOO_SOCKET_IFNAME": interface,
    }


def test_two_ranks_match_one(tmp_path):
    environment = loopback()
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={environment['MASTER_PORT']}",
    ]
    script = Path(__file__).parents[1] / "on_ranks.py"
    subprocess.run(
        [sys.executable, *launch, script, tmp_path / "two"], env=environment, check=True, timeout=240
    )
    work(tmp_path / "one")
    for name in ("ridge", "maml", "agg"):
        one, two = (load_file(tmp_path / ranks / name / "weights.safetensors") for ranks in ("one", "two"))
        torch.testing.assert_close(two, one, atol=1e-5, rtol=1e-4)
    assert (tmp_path / "two" / "feature-critic" / "run.json").exists()
    pd.testing.assert_frame_equal(
        *(pd.read_csv(tmp_path / ranks / "study" / "results.csv") for ranks in ("one", "two"))
    )


def test_a_killed_rank_ends_the_other_and_one_rank_resumes(tmp_path):
    settings = [
        "training.checkpoint_seconds=0",
        "training.optimizer=sgd",
        "validation.calibration_episodes=0",
    ]
    command = [
        sys.executable,
        "-m",
        "taskwise",
        "fit",
        "sine",
        "--out",
        tmp_path / "run",
        "--steps=200",
        *(f"--set={s}" for s in settings),
    ]
    environment = loopback() | {"WORLD_SIZE": "2"}
    ranks = [
        subprocess.Popen(command, env=environment | {"RANK": str(n)}, stderr=subprocess.PIPE, text=True)
        for n in (0, 1)
    ]
    try:
        while not (tmp_path / "run" / "checkpoints" / "run.safetensors").exists():
            assert ranks[0].poll() is None
            time.sleep(0.01)
        ranks[1].send_signal(signal.SIGKILL)
        assert "Another rank has stopped" in ranks[0].communicate(timeout=60)[1]
        assert ranks[0].returncode == 2
    finally:
        for rank in ranks:
            rank.kill()
    resumed = taskwise.fit("sine", out=tmp_path / "run", steps=200, set=settings, resume=True)
    alone = taskwise.fit("sine", steps=200, set=settings)
    assert resumed.history["loss"].tolist() == pytest.approx(alone.history["loss"].tolist(), rel=0.02)
