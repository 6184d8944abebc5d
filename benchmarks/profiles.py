"""Where a training step's time goes, and what saves some: `profiles.py [shares] [compiled] [wide]`."""

import sys
from collections import Counter
from collections.abc import Callable
from itertools import count
from unittest.mock import patch

import torch
from domain_steps import step as domain_step
from timing import DATA, race, seconds

from taskwise.config import DataConfig
from taskwise.data.reading import read
from taskwise.data.splits import hold_out
from taskwise.defaults.candidates import candidates
from taskwise.fitting.preparing import Prepared
from taskwise.models.assembly import assemble
from taskwise.scenarios import Classes
from taskwise.training.meta_training import episodic_job

KINDS = {"conv": "convolutions", "batch_norm": "normalisation", "pool": "pooling", "mm": "matrix products"}

data = read(DATA / "cifar-fs", DataConfig(max_per_class=20))


def image_step(encoder: str, compiled: bool = False) -> Callable[[], torch.Tensor]:
    """A step of the default recipe from scratch: 128 images of 32 px."""
    (config,) = candidates(data, {"encoder.name": encoder}, None).values()
    prepared = Prepared.of(data, hold_out(data, config.data.held_out, 0), config.data, Classes())
    meta = assemble(config, prepared.preprocessing.inputs.shape, None)
    if compiled:
        meta.encoder.compile()
    job, steps = episodic_job(meta, config, prepared.pools), count()
    return lambda: job.step(next(steps))


def shares() -> None:
    steps = {name: image_step(name) for name in ("resnet5", "conv4", "resnet12")} | {
        "AGG on ResNet-18": domain_step("agg")
    }
    for name, step in steps.items():
        step()
        with torch.profiler.profile() as profile:
            taken = seconds(step) + seconds(step)
        spent = Counter()
        for event in profile.key_averages():
            kind = next((kind for word, kind in KINDS.items() if word in event.key), "all else")
            spent[kind] += event.self_cpu_time_total
        listed = ", ".join(f"{kind} {each / spent.total():.0%}" for kind, each in spent.most_common())
        print(f"{name}, {taken / 2:.2f} s a step: {listed}", flush=True)


def compiled() -> None:
    """Run it with an empty TORCHINDUCTOR_CACHE_DIR to see what a first fit would wait."""
    steps = {"compiled": image_step("conv4", compiled=True), "as it is": image_step("conv4")}
    print(f"Compiling takes {seconds(steps['compiled']):.0f} s.")
    steps["as it is"]()
    torch.testing.assert_close(steps["compiled"](), steps["as it is"](), rtol=0.02, atol=0)
    race("A step of Conv-4", steps, rounds=30)


def wide() -> None:
    """Domain steps with and without `WideConv2d`."""
    for stage, side in (("layer3", 160), ("layer4", 64)):
        settings = {"encoder.tune": stage, "data.image_size": side, "training.mixed_precision": False}
        steps = {"matrix products": domain_step("agg", **settings)}
        with patch("taskwise.models.assembly.quicken_wide_convolutions"):
            steps["PyTorch's kernel"] = domain_step("agg", **settings)
        torch.testing.assert_close(*(step() for step in steps.values()), rtol=1e-3, atol=0)
        race(f"AGG from {stage} at {side} px", steps)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (shares, compiled, wide)}
    for name in sys.argv[1:] or parts:
        parts[name]()
