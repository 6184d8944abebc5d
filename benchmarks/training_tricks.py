"""What well-known tricks add to training on photos from scratch: `training_tricks.py SECONDS [TRICK]...`.

Only CIFAR-FS's validation classes are scored. The loop is the default's first phase, and its schedule follows
the CPU's clock, so a trick has to pay its way. Each result is kept in the current folder, and is not made
again.
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from timing import CPU, DATA
from torch import nn
from torch.nn import functional as F
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from taskwise.compute.precision import in_precision
from taskwise.compute.randomness import derive
from taskwise.config import DataConfig
from taskwise.data.reading import read
from taskwise.data.splits import hold_out
from taskwise.defaults.candidates import candidates
from taskwise.evaluation import estimate
from taskwise.evaluation.episodes import Scorer, units_of
from taskwise.fitting.preparing import Prepared
from taskwise.models.assembly import assemble
from taskwise.scenarios import Classes
from taskwise.training import Optimiser
from taskwise.training.meta_training import thin
from taskwise.training.views import augmented, turned

TRICKS = {  # each with the settings that it changes
    "none": {},
    "upright only": {"encoder.turns": False},
    "crops and flips only": {"training.augment": ["crop", "flip"]},
    "width 32": {"encoder.name": "resnet5", "encoder.width": 32},
    "growing sizes": {},
    "self-distillation": {},
}
BATCH, EPISODES, SOFTENING = 128, 2000, 2
SIDES = (24, 24, 32, 32, 32)  # each for a fifth of the time

data = read(DATA / "cifar-fs", DataConfig())
(default,) = candidates(data, {}, None).values()
prepared = Prepared.of(data, hold_out(data, default.data.held_out, 0), default.data, Classes())
pool = prepared.pools.train
rows = torch.from_numpy(np.concatenate(list(pool.members.values())))
classes = torch.cat([torch.full((len(members),), n) for n, members in enumerate(pool.members.values())])


def trained(trick, seconds):
    """The metalearner after its time, and the same with a moving average of its weights."""
    torch.manual_seed(0)
    (config,) = candidates(data, TRICKS[trick], None).values()
    meta, count = assemble(config, pool.format.shape, None).train(), 4 if config.encoder.turns else 1
    centres = nn.Linear(meta.problem.features // count, count * len(pool.members), bias=False).weight
    optimiser = Optimiser(meta.encoder.parameters(), [centres], config.training)
    average = AveragedModel(meta.encoder, multi_avg_fn=get_ema_multi_avg_fn(0.995), use_buffers=True)
    labels = count * classes[:, None] + torch.arange(count)
    beliefs = F.one_hot(labels).float()  # what the network said of each turn of each image on its last visit
    started, batches = time.process_time(), []
    while (done := (time.process_time() - started) / seconds) < 1:
        batches = batches or list(torch.randperm(len(rows)).split(BATCH))
        picks = batches.pop()
        keys, turns = derive(torch.randint(2**31, picks.shape).numpy()), torch.randint(count, picks.shape)
        images = turned(augmented(pool, rows[picks], config.training.augment, keys, keys, CPU), turns.numpy())
        if trick == "growing sizes":
            images = F.interpolate(images, SIDES[int(len(SIDES) * done)], mode="bilinear", antialias=True)
        with in_precision(config.training.mixed_precision, images.shape[1:], CPU):
            features = meta.encoder.network(images)
        logits = 10 * F.normalize(features.float()) @ F.normalize(centres).T
        loss = F.cross_entropy(logits, labels[picks, turns])
        if trick == "self-distillation":
            taught = SOFTENING**2 * F.cross_entropy(logits / SOFTENING, beliefs[picks, turns])
            loss, beliefs[picks, turns] = (
                loss.lerp(taught, done / 2),
                (logits.detach() / SOFTENING).softmax(1),
            )
        loss.backward()
        optimiser.step(done * config.training.steps)
        if trick == "none":
            average.update_parameters(meta.encoder)
    return meta, meta.with_encoder(average.module)


def store(name, meta):
    """Keep each episode's accuracy in % and its classes, at one shot and at five."""
    scorer, scores = Scorer.of(meta.eval(), thin(prepared.pools.val), Classes()), {}
    for shots in (1, 5):
        source = scorer.episodes(default.validation.model_copy(update={"shots": shots}), 0, "validation")
        scores[f"accuracy{shots}"] = 100 - 100 * scorer.errors(source, EPISODES)[0]
        scores[f"units{shots}"] = units_of(source, EPISODES)
    np.savez(f"{name}.npz", **scores)


def report():
    """Print the default's accuracies, and what each trick adds, with 95% intervals over the classes."""
    plain = np.load("none.npz")
    for path in sorted(Path().glob("*.npz")):
        own, base = np.load(path), path.stem != "none"
        gains = (
            estimate(own[f"accuracy{shots}"] - base * plain[f"accuracy{shots}"], own[f"units{shots}"])
            for shots in (1, 5)
        )
        print(path.stem, *(f"{gain.mean:.1f} ± {gain.ci95:.1f}" for gain in gains), sep=" | ")


if __name__ == "__main__":
    for trick in sys.argv[2:] or TRICKS:
        if not Path(f"{trick}.npz").exists():
            meta, averaged = trained(trick, float(sys.argv[1]))
            store(trick, meta)
            if trick == "none":
                store("weight averaging", averaged)
    report()
