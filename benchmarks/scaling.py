"""Time and peak memory as the work grows. Linux only.

python benchmarks/scaling.py [steps] [sizes] [capped] [limits] [growth] [support]
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import taskwise
from taskwise.learners import LEARNERS

QUICK = ["--set", "validation.calibration_episodes=20", "--set", "validation.checks=2"]
UNTRAINED = {
    "validation.episodes": 2,
    "validation.calibration_episodes": 2,
    "validation.checks": 1,
    "data.folds": 0,
}
MOST_SECONDS = 300
COLUMNS = ["--task", "task", "--target", "y"]


def measure(title: str, *words: object, cap: int | None = None, code: int = 0) -> None:
    """Run a command, under a cap in MB. Owned memory leaves out mapped files, which the kernel can drop."""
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
        if cap and time.perf_counter() - started > MOST_SECONDS:
            process.kill()
        time.sleep(0.02)
    title += "" if process.returncode == code else f" FAILED ({process.returncode})"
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
            f"fit on {count:,} images",
            "fit",
            images(count),
            "--encoder",
            "conv4",
            "--steps",
            20,
            "--out",
            f"run{count}",
            *QUICK,
        )


def capped() -> None:
    """At 192 px these images decode to 2.2 GB."""
    data = "images20000" if Path("images20000").exists() else images(20_000)
    small = ["--image-size", 192, "--queries", 2, "--shots", 1, "--ways", 2, "--set", "encoder.width=4"]
    words = "fit", data, "--encoder", "conv4", "--steps", 20, "--out", "capped", *small, *QUICK
    measure("fit on 2.2 GB of pixels, capped at 1.5 GB", *words, cap=1500)


def made(tasks: int, rows: int, columns: int = 8, classes: int = 0, categories: int = 0) -> pd.DataFrame:
    """A table whose target `y` is a number, or one of that many classes."""
    random, count = np.random.default_rng(0), tasks * rows
    x = random.normal(size=(count, columns))
    y = x[:, 0] + random.normal(size=count)
    labels = np.char.add("c", (y.argsort().argsort() * classes // count).astype(str)) if classes else y
    frame = pd.DataFrame(x.round(4)).add_prefix("x").assign(task=np.arange(count) // rows, y=labels)
    return (
        frame.assign(kind=[f"k{n}" for n in random.integers(0, categories, count)]) if categories else frame
    )


def untrained(frame: pd.DataFrame, learner: str = "ridge", **settings: object) -> taskwise.Run:
    return taskwise.fit(frame, task="task", target="y", learner=learner, steps=1, set=UNTRAINED | settings)


def runs_by_learner() -> dict[str, tuple[taskwise.Run, int]]:
    """A run for each learner that can fit a table, and the number of its classes: five, or else none."""
    runs = {}
    for name in LEARNERS:
        for classes in (5, 0):
            try:
                runs[name] = untrained(made(10, 40, classes=classes), name), classes
                break
            except taskwise.TaskwiseError:
                continue
    return runs


def limits() -> None:
    """Each learner adapts to one task of as many rows as it takes, and refuses one row more."""
    for name, (run, classes) in runs_by_learner().items():
        most = run.metalearner.learner.largest_support
        run.save(name)
        for rows, code, verb in ((most, 0, "adapts to"), (most + 1, 2, "refuses")):
            made(1, rows, classes=classes).to_csv("support.csv", index=False)
            words = "adapt", name, "support.csv", "--out", f"{name}-model-{code}"
            measure(f"{name} {verb} {rows:,} rows, capped at 2 GB", *words, cap=2048, code=code)


def tenfold(title: str, size: int, prepared: Callable[[int], Callable[[], object]], rounds: int = 1) -> None:
    """Print the least CPU time that some work takes at this size and at ten times it."""
    seconds = []
    for work in map(prepared, (size, 10 * size)):
        ticks = [time.process_time()] + [(work(), time.process_time())[1] for _ in range(rounds)]
        seconds.append(np.diff(ticks).min())
    small, large = seconds
    title = title.format(f"{size:,}")
    print(f"{title:<44}{small:7.3f} s, and {large:7.3f} s at ten times: {large / small:.1f}x", flush=True)


def growth() -> None:
    """Linear growth is a factor of 10 or less."""

    def fitting(frame: pd.DataFrame, learner: str = "ridge") -> Callable[[], object]:
        return lambda: untrained(frame, learner).adapt(frame).predict(frame)

    def predicting(frame: pd.DataFrame, training: pd.DataFrame) -> Callable[[], object]:
        model = untrained(training).adapt(frame)
        frame.iloc[:1].to_csv(row := f"row{frame.size}.csv", index=False)
        return lambda: model.predict(row)

    fitting(made(10, 10))()  # imports and first calls
    tenfold("fit, adapt, predict: {} columns", 500, lambda n: fitting(made(10, 10, columns=n)))
    tenfold("fit, adapt, predict: {} classes", 20, lambda n: fitting(made(20, 200, classes=n), "logistic"))
    tenfold("fit, adapt, predict: {} categories", 200, lambda n: fitting(made(100, 200, categories=n)))
    tenfold("predict one row: {} columns", 500, lambda n: predicting(*[made(10, 10, columns=n)] * 2), 2)
    tenfold("predict one row: {} stored tasks", 10_000, lambda n: predicting(made(n, 2), made(10, 10)), 5)


def support() -> None:
    """Adapting to one task, up to a limit or to 20,000 rows. Order n^p is a factor of 10^p or less."""
    for name, (run, classes) in runs_by_learner().items():

        def adapting(rows: int, run: taskwise.Run = run, classes: int = classes) -> Callable[[], object]:
            frame = made(1, rows, classes=classes)
            return lambda: run.adapt(frame)

        size = min(run.metalearner.learner.largest_support, 20_000) // 10
        tenfold(f"adapt with {name}: {{}} rows", size, adapting)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ.update(TASKWISE_QUIET="1", TASKWISE_CACHE=str(Path(scratch, "cache")))
        warnings.simplefilter("ignore", taskwise.TaskwiseWarning)
        parts = {part.__name__: part for part in (steps, sizes, capped, limits, growth, support)}
        for name in sys.argv[1:] or parts:
            parts[name]()
