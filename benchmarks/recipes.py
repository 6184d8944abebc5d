"""Three steps of each paper recipe, and what its full run would cost on this machine.

A step is timed on one episode and multiplied out, which is how `training.accumulate` would run it.
"""

import math
from itertools import product

from timing import DATA, seconds

from taskwise.config import DataConfig
from taskwise.data.pool import FamilyPool
from taskwise.data.reading import read
from taskwise.data.splits import hold_out
from taskwise.defaults.candidates import candidates
from taskwise.fitting.preparing import Prepared
from taskwise.models.assembly import assemble
from taskwise.scenarios import Classes
from taskwise.training.meta_training import episodic_job

HEADS, SETS = ("protonet", "metaoptnet-rr", "metaoptnet-svm"), ("cifar-fs", "mini-imagenet")
CELLS = [
    *product(("chen-bilevel", "shu-bilevel", "maml"), ["mlp"], ["sine"]),
    *product([*HEADS, "maml"], ["conv4"], SETS),
    *product(HEADS, ["resnet12"], SETS),
]


def cost(recipe: str, encoder: str, name: str) -> None:
    data = None if name == "sine" else read(DATA / name, DataConfig(max_per_class=40))
    (full,) = candidates(data or FamilyPool(name), {"encoder.name": encoder}, recipe).values()
    if data is None:
        config, prepared = full, Prepared.of_family(name)
    else:
        config = full.model_copy(update={"training": full.training.model_copy(update={"batch": 1})})
        prepared = Prepared.of(data, hold_out(data, config.data.held_out, 0), config.data, Classes())
    meta = assemble(config, prepared.preprocessing.inputs.shape, prepared.preprocessing.targets.outputs)
    job, losses = episodic_job(meta, config, prepared.pools), []
    step = min(seconds(lambda: losses.append(float(job.step(len(losses))))) for _ in range(3))
    assert all(map(math.isfinite, losses))
    hours = step * full.training.steps * full.training.batch / config.training.batch / 3600
    print(
        recipe,
        encoder,
        name,
        f"losses {[round(loss, 2) for loss in losses]}",
        f"{hours:.3g} h",
        sep=" | ",
        flush=True,
    )


if __name__ == "__main__":
    for cell in CELLS:
        cost(*cell)
