"""What three well-known tricks add to a CPU minute of Conv-4 on CIFAR-FS, on validation classes alone.

The loop is the default's whole-set phase. Its schedule follows the CPU's clock, so a trick pays its way.
"""

import time

import numpy as np
import torch
from timing import CPU, DATA
from torch import nn
from torch.nn import functional as F
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from taskwise.compute.randomness import derive
from taskwise.config import DataConfig
from taskwise.data.reading import read
from taskwise.data.splits import hold_out
from taskwise.defaults.candidates import candidates
from taskwise.evaluation import estimate
from taskwise.evaluation.episodes import Scorer
from taskwise.fitting.preparing import Prepared
from taskwise.models.assembly import assemble
from taskwise.scenarios import Classes
from taskwise.training import Optimiser
from taskwise.training.meta_training import thin
from taskwise.training.views import augmented

SECONDS, SEEDS, BATCH = 60, 3, 128
SIDES = (20, 24, 32)  # each for a third of the time
SOFTENING = 2

data = read(DATA / "cifar-fs", DataConfig())
(default,) = candidates(data, {"encoder.name": "conv4"}, None).values()
prepared = Prepared.of(data, hold_out(data, default.data.held_out, 0), default.data, Classes())
pool = prepared.pools.train
rows = torch.from_numpy(np.concatenate(list(pool.members.values())))
classes = torch.cat([torch.full((len(members),), n) for n, members in enumerate(pool.members.values())])


def trained(trick, seed):
    """The metalearner after its minute, and the same with a moving average of its weights."""
    torch.manual_seed(seed)
    meta = assemble(default.model_copy(update={"seed": seed}), pool.format.shape, None).train()
    for layer in meta.modules():
        if isinstance(layer, nn.MaxPool2d):
            layer.ceil_mode = True  # so that every side gives 2 x 2 features; at 32 px it changes nothing
    centres = nn.Linear(meta.problem.features, len(pool.members), bias=False).weight
    optimiser = Optimiser(meta.encoder.parameters(), [centres], default.training)
    average = AveragedModel(meta.encoder, multi_avg_fn=get_ema_multi_avg_fn(0.98), use_buffers=True)
    beliefs = F.one_hot(classes).float()  # what the network said of each image on its last visit
    started, batches = time.process_time(), []
    while (done := (time.process_time() - started) / SECONDS) < 1:
        batches = batches or list(torch.randperm(len(rows)).split(BATCH))
        picks = batches.pop()
        keys = derive(torch.randint(2**31, picks.shape).numpy())
        images = augmented(pool, rows[picks], default.training.augment, keys, keys, CPU)
        if trick == "progressive sizes":
            images = F.interpolate(images, SIDES[int(3 * done)], mode="bilinear", antialias=True)
        logits = 10 * meta.encoder(images) @ F.normalize(centres).T
        loss = F.cross_entropy(logits, classes[picks])
        if trick == "self-distillation":
            loss = torch.lerp(
                loss, SOFTENING**2 * F.cross_entropy(logits / SOFTENING, beliefs[picks]), done / 2
            )
            beliefs[picks] = (logits.detach() / SOFTENING).softmax(1)
        loss.backward()
        optimiser.step(done * default.training.steps)
        average.update_parameters(meta.encoder)
    return meta, meta.with_encoder(average.module)


def accuracies(meta):
    """Five-way accuracy in %, at one shot and at five."""
    scorer = Scorer.of(meta.eval(), thin(prepared.pools.val), Classes())
    shapes = [default.validation.model_copy(update={"shots": shots}) for shots in (1, 5)]
    return [
        100 - 100 * scorer.errors(scorer.episodes(shape, 0, "validation"), 1000).mean() for shape in shapes
    ]


def report(name, scores):
    print(
        name,
        *(f"{each.mean:.1f} ± {each.ci95:.1f}" for each in map(estimate, scores.T)),
        sep=" | ",
        flush=True,
    )


if __name__ == "__main__":
    both = np.array([list(map(accuracies, trained("none", seed))) for seed in range(SEEDS)])
    plain = both[:, 0]
    report("no trick", plain)
    report("weight averaging adds", both[:, 1] - plain)
    for trick in ("progressive sizes", "self-distillation"):
        scores = np.array([accuracies(trained(trick, seed)[0]) for seed in range(SEEDS)])
        report(f"{trick} adds", scores - plain)
