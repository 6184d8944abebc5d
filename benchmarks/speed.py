"""How long commands take, each as a process of its own: `speed.py [start] [minutes] [precision]`."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from itertools import count
from pathlib import Path

import torch
from timing import CPU, DATA, race, seconds

from taskwise.precision import has_bfloat16

SCHOOL = DATA.resolve() / "tables" / "school.csv"
CIFAR = DATA.resolve() / "cifar-fs"
numbers = count()


def python(*words: object) -> str:
    """Each call has an empty cache, so that no features are at hand."""
    environment = os.environ | {"TASKWISE_CACHE": f"cache{next(numbers)}"}
    command = [sys.executable, *map(str, words)]
    return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout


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
    """A minute of Conv-4, while other processes take every core for one half of it."""
    for title, (begin, end) in {"starts": (30, 90), "stops": (0, 30)}.items():
        busy = f"import time; time.sleep({begin}); t = time.time() + {end - begin}\nwhile time.time() < t: 0"
        rivals = [subprocess.Popen([sys.executable, "-c", busy]) for _ in range(torch.get_num_threads())]
        words = "fit", CIFAR, "--minutes", 1, "--set", "data.max_per_class=60", "--out", title
        print(f"The load {title} half way: {seconds(partial(taskwise, *words)):.1f} s", flush=True)
        for rival in rivals:
            rival.kill()


def precision() -> None:
    """Whole commands in bfloat16 and in float32, so their imports and decoding count too."""
    if not has_bfloat16(CPU):
        print("This CPU has no bfloat16, so there is nothing to compare.")
        return
    for title, words in {
        "ResNet-18": ("evaluate", "timm:resnet18.a1_in1k", CIFAR / "test"),
        "DINOv2": ("evaluate", "hf:facebook/dinov2-small", CIFAR / "test", "--set", "data.max_per_class=60"),
        "Conv-4": ("fit", CIFAR, "--steps", 400),
    }.items():

        def timed(mixed: str, words: tuple = words) -> None:
            out = ("--out", f"run{next(numbers)}") if words[0] == "fit" else ()
            print(taskwise(*words, *out, "--set", f"training.mixed_precision={mixed}").partition("\n")[0])

        race(title, {"bfloat16": partial(timed, "true"), "float32": partial(timed, "false")}, rounds=3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        parts = {part.__name__: part for part in (start, minutes, precision)}
        for name in sys.argv[1:] or parts:
            parts[name]()
