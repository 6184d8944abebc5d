"""What to run on a GPU, most valuable first, for ten minutes at a time: `make gpu`.

Each call goes on from where the last one stopped. A step's output is in FOLDER/NAME.log, and a study's tables
are in FOLDER/NAME. A step that fails is reported and passed over, until its NAME.failed is deleted.

The data must be in $TASKWISE_DATA, where `taskwise data get NAME` puts it. `--small` tries the whole plan
on the CPU, with a few steps and images.
"""

import argparse
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from taskwise.data.benchmarks import data_folder

ROOT = Path(__file__).resolve().parents[1]
SECONDS_TO_STOP = 30  # a training needs some of these to save its checkpoint
SHORTEST_START = 30  # a step is not started with fewer seconds left than this

CRITICS = ["agg", *(f"feature-critic{extra}" for extra in ("", "+tanh", "+l2sp", "+tanh+l2sp"))]
OTHER_METHODS = ["agg", "reptile", "crossgrad", "metareg", "metareg-fl"]
SMALL = {
    "few-shot": [
        "study.steps=2",
        "study.batch=1",
        "study.checks=1",
        "study.episodes=2",
        "data.image_size=16",
    ],
    "pacs": ["study.steps=4", "protocol.checks=1", "training.batch=2", "data.image_size=64"],
}


@dataclass(frozen=True)
class Step:
    """A command for this Python, and the data set that it needs, if any."""

    name: str
    arguments: list[str]
    data: str | None = None


def plan(folder: Path, small: bool) -> list[Step]:
    """List the GPU's tests, the races against peers, and then the parts of Shu's Tables 3 and 6."""

    def study(name: str, kind: str, data: str, *flags: str) -> Step:
        words = ["-m", "taskwise", "study", kind, "--data", data, "--budget", "paper", "--resume", *flags]
        words += ["--out", str(folder / name), "--device", "cpu" if small else "cuda"]
        reduced = [*SMALL[kind], "data.max_per_class=12"] if small else []
        return Step(name, words + [f"--set={setting}" for setting in reduced], data)

    def table3(data: str, encoder: str, *learners: str) -> Step:
        flags = [f"--encoder={encoder}", *(f"--learner={learner}" for learner in learners)]
        return study("-".join(["table3", data, encoder, *learners]), "few-shot", data, *flags)

    def table6(name: str, methods: list[str]) -> Step:
        flags = [f"--set=study.methods={methods}", *["--seeds=1", "--encoder=conv4"] * small]
        return study(f"table6-{name}", "pacs", "pacs", *flags)

    return [
        Step("tests", ["-m", "pytest", "-q", str(ROOT / "tests/test_gpu.py")]),
        *(Step(name, [str(ROOT / f"benchmarks/{name}.py")]) for name in ("second_order", "svm", "stacking")),
        Step("protonet", [str(ROOT / "benchmarks/protonet.py")], "cifar-fs"),
        table3("cifar-fs", "conv4", "prototype"),
        table3("cifar-fs", "resnet12", "prototype"),
        table6("critics", CRITICS),
        table3("cifar-fs", "conv4", "ridge", "svm"),
        table3("cifar-fs", "resnet12", "ridge", "svm"),
        table6("others", OTHER_METHODS),
        table3("fc100", "conv4", "prototype", "ridge", "svm"),
        table3("fc100", "resnet12", "prototype", "ridge", "svm"),
    ]


def work(steps: list[Step], folder: Path, seconds: float) -> dict[str, str]:
    """Run the unfinished steps in order until the time is up, and return the state of each."""
    deadline, states = time.monotonic() + seconds, {}
    folder.mkdir(parents=True, exist_ok=True)
    for step in steps:
        left, marker = deadline - time.monotonic(), folder / step.name
        ended = [state for state in ("done", "failed") if marker.with_suffix(f".{state}").exists()]
        if ended:
            states[step.name] = ended[0]
        elif step.data and not (data_folder() / step.data).exists():
            states[step.name] = f"needs: taskwise data get {step.data}"
        elif left < min(SHORTEST_START, seconds / 2):
            states[step.name] = "to do"
        else:
            states[step.name] = attempt(step, marker, left)
    return states


def attempt(step: Step, marker: Path, seconds: float) -> str:
    """Run one step. When its time is up it is asked to stop, which makes a training save its checkpoint."""
    print(f"Running {step.name}.", flush=True)
    with marker.with_suffix(".log").open("a") as log:
        process = subprocess.Popen([sys.executable, *step.arguments], stdout=log, stderr=log)
        try:
            state = "failed" if process.wait(seconds) else "done"
        except subprocess.TimeoutExpired:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(SECONDS_TO_STOP)
            process.kill()
            return "begun"
    marker.with_suffix(f".{state}").touch()
    return state


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--small", action="store_true")
    options = parser.parse_args()
    if not options.small:
        import torch

        if not torch.cuda.is_available():
            sys.exit("PyTorch finds no CUDA device. To try the plan on the CPU, use make gpu FLAGS=--small.")
    os.environ["BENCHMARK_DEVICE"] = "cpu" if options.small else "cuda"
    folder = options.folder / ("small" if options.small else "full")
    states = work(plan(folder, options.small), folder, 60 * options.minutes - SECONDS_TO_STOP)
    print(*(f"{name:<44}{state}" for name, state in states.items()), sep="\n")
    sys.exit("failed" in states.values())
