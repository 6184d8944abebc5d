"""Timing side by side. Contestants take turns, so that a change in the machine's speed falls on all."""

import os
import platform
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import torch

from taskwise.compute.devices import pick_device, reuse_freed_memory

os.environ["TASKWISE_QUIET"] = "1"
CPU = pick_device("cpu")
DEVICE = pick_device(os.environ.get("BENCHMARK_DEVICE", "cpu"))  # for the races that `make gpu` runs
reuse_freed_memory()  # as the command does, and for the peers as much as for taskwise
DATA = Path(os.environ.get("TASKWISE_DATA", "data"))


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - started


def race(title: str, contestants: Mapping[str, Callable[[], object]], rounds: int = 5) -> dict[str, float]:
    """Print and return each one's median time. The others are shown as multiples of the first."""
    if DEVICE.type == "cuda":  # a GPU's first call loads its kernels
        for work in contestants.values():
            seconds(work)
    taken = [[seconds(work) for work in contestants.values()] for _ in range(rounds)]
    machine = torch.cuda.get_device_name() if DEVICE.type == "cuda" else platform.machine()
    print(f"{title} [{machine}, {torch.get_num_threads()} threads, torch {torch.__version__}]")
    medians = {}
    for place, name in enumerate(contestants):
        medians[name], ratios = statistics.median(t[place] for t in taken), [t[place] / t[0] for t in taken]
        spread = f"{statistics.median(ratios):.1f}x ({min(ratios):.1f} to {max(ratios):.1f})" * bool(place)
        print(f"  {name:<28}{1000 * medians[name]:>12.2f} ms  {spread}", flush=True)
    return medians
