"""Time and peak memory as the work grows. Each measurement is a process of its own. Linux only."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

QUICK = ["--set", "validation.calibration_episodes=20", "--set", "validation.checks=2"]
COLUMNS = ["--task", "task", "--target", "y"]


def measure(title: str, *words: object, cap: int | None = None) -> None:
    """Owned memory leaves out mapped files, which the kernel drops when it needs room."""
    command = [sys.executable, "-m", "taskwise", *map(str, words)]
    command = ["prlimit", f"--data={cap * 2**20}", *command] if cap else command
    started, owned, resident = time.perf_counter(), 0, 0
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        status = dict(
            line.split(":") for line in Path(f"/proc/{process.pid}/status").read_text().splitlines()
        )
        now = [int(status.get(name, "0").split()[0]) // 1024 for name in ("RssAnon", "VmHWM")]
        owned, resident = max(owned, now[0]), max(resident, now[1])
        time.sleep(0.02)
    assert process.returncode == 0, title
    print(
        f"{title:<44}{time.perf_counter() - started:6.1f} s {owned:6} MB owned {resident:6} MB resident",
        flush=True,
    )


def table(tasks: int, rows: int) -> str:
    random, task = np.random.default_rng(0), np.repeat(np.arange(tasks), rows)
    x = random.normal(size=(len(task), 8))
    y = (x * random.normal(1, 0.5, (tasks, 8))[task]).sum(1) + random.normal(size=tasks)[task]
    frame = pd.DataFrame(x).add_prefix("x").assign(task=task, y=y + random.normal(size=len(y)))
    frame.round(4).to_csv(name := f"{tasks}x{rows}.csv", index=False)
    return name


def images(count: int, classes: int = 40) -> str:
    random = np.random.default_rng(0)
    for number in range(count):
        (folder := Path(f"images{count}", str(number % classes))).mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 255, (16, 16, 3), np.uint8)).save(folder / f"{number}.bmp")
    return f"images{count}"


def steps() -> None:
    for count in (1000, 10_000):
        measure(
            f"{count:,} steps", "fit", "sine", "--steps", count, "--out", count, "--set", "training.batch=4"
        )
    for count in (1000, 10_000):
        measure(f"{count:,} evaluation episodes", "evaluate", 1000, "--episodes", count)


def sizes() -> None:
    for tasks, rows in ((1000, 100), (10_000, 100), (1000, 1000)):
        data = table(tasks, rows)
        words = "fit", data, *COLUMNS, "--learner", "ridge", "--out", f"run{tasks}x{rows}"
        measure(f"fit on {tasks:,} tasks of {rows:,} rows", *words)
    measure(
        "adapt to 10,000 tasks, 1,000,000 rows", "adapt", "run1000x100", "10000x100.csv", "--out", "model"
    )
    measure("predict them", "predict", "model", "10000x100.csv", "--out", "predictions.csv")
    for count in (2000, 20_000):
        measure(
            f"fit on {count:,} images", "fit", images(count), "--steps", 20, "--out", f"run{count}", *QUICK
        )


def capped() -> None:
    """At 192 px these images decode to 2.2 GB."""
    data = "images20000" if Path("images20000").exists() else images(20_000)
    small = ["--image-size", 192, "--queries", 2, "--shots", 1, "--ways", 2, "--set", "encoder.width=4"]
    words = "fit", data, "--steps", 20, "--out", "capped", *small, *QUICK
    measure("fit on 2.2 GB of pixels, capped at 1.5 GB", *words, cap=1500)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ.update(TASKWISE_QUIET="1", TASKWISE_CACHE=str(Path(scratch, "cache")))
        for name in sys.argv[1:] or ("steps", "sizes", "capped"):
            {"steps": steps, "sizes": sizes, "capped": capped}[name]()
