"""Starting, keeping to `--minutes`, and what bfloat16 saves: `speed.py [start] [minutes] [precision]`."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path

import torch
from timing import CPU, DATA, race, seconds

from taskwise import evaluate, fit
from taskwise.compute.precision import has_bfloat16

SCHOOL = DATA.resolve() / "tables" / "school.csv"
CIFAR = DATA.resolve() / "cifar-fs"
BRIEFLY = {"data.max_per_class": 60, "validation.checks": 1, "validation.calibration_episodes": 0}
numbers = count()


def python(*words: object) -> None:
    subprocess.run([sys.executable, *map(str, words)], check=True, stdout=subprocess.DEVNULL)


taskwise = partial(python, "-m", "taskwise")


def start() -> None:
    """`predict` on 20 rows with the default blend, beside importing the two libraries that it must."""
    Path("rows.csv").write_text("\n".join(SCHOOL.read_text().splitlines()[:21]))
    taskwise("fit", SCHOOL, "--task", "school", "--target", "score", "--steps", 20, "--out", "run")
    taskwise("adapt", "run", "rows.csv", "--out", "model")
    contestants = {
        "import torch, pandas": partial(python, "-c", "import torch, pandas"),
        "taskwise predict": partial(taskwise, "predict", "model", "rows.csv"),
    }
    medians = race("Starting", contestants, rounds=9)
    print(f"  ratio of medians: {medians['taskwise predict'] / medians['import torch, pandas']:.2f}")


def minutes() -> None:
    """Three minutes of training, while other processes take every core for one half of them."""
    for title, (begin, end) in {"starts": (90, 270), "stops": (0, 90)}.items():
        busy = f"import time; time.sleep({begin}); t = time.time() + {end - begin}\nwhile time.time() < t: 0"
        rivals = [subprocess.Popen([sys.executable, "-c", busy]) for _ in range(torch.get_num_threads())]
        words = "fit", CIFAR, "--minutes", 3, "--set", "data.max_per_class=60", "--out", title
        print(f"The load {title} half way: {seconds(partial(taskwise, *words)):.1f} s", flush=True)
        for rival in rivals:
            rival.kill()


def precision() -> None:
    """Whole calls in bfloat16 and in float32. Each has an empty cache, so decoding and scoring count too."""
    if not has_bfloat16(CPU):
        print("This CPU has no bfloat16, so there is nothing to compare.")
        return

    def score(encoder: str, images: int, settings: dict) -> None:
        print(evaluate(encoder, CIFAR / "test", set=settings | {"data.max_per_class": images}).mean)

    def train(settings: dict) -> None:
        fit(CIFAR, encoder="conv4", steps=300, set=settings | BRIEFLY)

    def afresh(work: Callable[[dict], None], mixed: bool) -> None:
        os.environ["TASKWISE_CACHE"] = f"cache{next(numbers)}"
        work({"training.mixed_precision": mixed})

    for title, work in {
        "Scoring ResNet-18": partial(score, "timm:resnet18.a1_in1k", 150),
        "Scoring DINOv2": partial(score, "hf:facebook/dinov2-small", 30),
        "Training Conv-4": train,
    }.items():
        race(title, {"bfloat16": partial(afresh, work, True), "float32": partial(afresh, work, False)}, 3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        parts = {part.__name__: part for part in (start, minutes, precision)}
        for name in sys.argv[1:] or parts:
            parts[name]()
