"""A Conv-4 ProtoNet on CIFAR-FS folders, trained and evaluated on 5-way 5-shot episodes: against EasyFSL."""

import random
from itertools import count
from types import SimpleNamespace

import torch
from easyfsl.datasets import FeaturesDataset
from easyfsl.methods import PrototypicalNetworks
from easyfsl.samplers import TaskSampler, task_sampler
from easyfsl.utils import evaluate
from timing import DATA, DEVICE, race
from torch import nn
from torch.utils.data import DataLoader
from torch.utils.flop_counter import FlopCounterMode
from torchvision import datasets, transforms

from taskwise.config import DataConfig
from taskwise.data.pool import Pool
from taskwise.data.reading import read
from taskwise.data.splits import hold_out
from taskwise.defaults.candidates import candidates
from taskwise.evaluation.episodes import Scorer
from taskwise.fitting.preparing import Prepared
from taskwise.models.assembly import assemble
from taskwise.scenarios import Classes
from taskwise.training.meta_training import episodic_job

FOLDER, STEPS, EPISODES, SLOW_EPISODES = DATA / "cifar-fs", 10, 2000, 40
task_sampler.Sampler.__init__ = lambda self, data_source=None: None  # PyTorch has dropped that argument

data = read(FOLDER, DataConfig())
given = {"training.batch": 1, "episodes.queries": 15, "training.optimizer": "adam", "training.rate": 1e-3}
(config,) = candidates(
    data, given | {"training.joint": True, "training.augment": ["crop", "flip"]}, "protonet"
).values()
split = hold_out(data, config.data.held_out, 0)
prepared = Prepared.of(data, split, config.data, Classes())
meta = assemble(config, (3, 32, 32), None).to(DEVICE)


def textbook_conv4() -> nn.Module:
    def block(inputs: int) -> list[nn.Module]:
        return [
            nn.Conv2d(inputs, 64, 3, padding=1, bias=False),
            nn.BatchNorm2d(64),
            nn.ReLU(),
            nn.MaxPool2d(2),
        ]

    return nn.Sequential(*(layer for inputs in (3, 64, 64, 64) for layer in block(inputs)), nn.Flatten()).to(
        DEVICE
    )


def loader(dataset, episodes: int) -> DataLoader:
    sampler = TaskSampler(dataset, n_way=5, n_shot=5, n_query=15, n_tasks=episodes)
    return DataLoader(dataset, batch_sampler=sampler, collate_fn=sampler.episodic_collate_fn)


def folder(part: str, *augment) -> datasets.ImageFolder:
    plain = transforms.ToTensor(), transforms.Normalize(config.data.mean, config.data.std)
    images = datasets.ImageFolder(FOLDER / part, transforms.Compose([*augment, *plain]))
    images.get_labels = lambda: images.targets
    return images


def training() -> None:
    job, steps, peer = (
        episodic_job(meta, config, prepared.pools),
        count(),
        PrototypicalNetworks(textbook_conv4()),
    )
    optimiser = torch.optim.Adam(peer.parameters(), 1e-3)
    tasks = loader(folder("train", transforms.RandomCrop(32, 4), transforms.RandomHorizontalFlip()), STEPS)

    def with_easyfsl() -> None:
        for support, labels, queries, truths, _ in tasks:
            optimiser.zero_grad()
            peer.process_support_set(support.to(DEVICE), labels.to(DEVICE))
            nn.functional.cross_entropy(peer(queries.to(DEVICE)), truths.to(DEVICE)).backward()
            optimiser.step()

    square = torch.randn(2048, 2048, device=DEVICE)
    with FlopCounterMode(display=False) as counter:
        job.step(next(steps))
    times = race(
        f"Training on {STEPS} episodes of 100 images",
        {
            "taskwise": lambda: [job.step(next(steps)) for _ in range(STEPS)],
            "EasyFSL": with_easyfsl,
            "a product of 2048 rows": lambda: square @ square,
        },
    )
    ours, most = (
        STEPS * counter.get_total_flops() / times["taskwise"],
        2 * 2048**3 / times["a product of 2048 rows"],
    )
    print(f"  {100 * STEPS / times['taskwise']:.0f} images/s; {ours / most:.0%} of {most / 1e9:.0f} GFLOP/s")


def evaluation() -> None:
    test, network = Pool.of(data, prepared.preprocessing).only(split.test), textbook_conv4()
    for theirs, ours in zip(network.state_dict().values(), meta.encoder.state_dict().values(), strict=True):
        theirs.copy_(ours)

    def accuracy(scorer: Scorer) -> float:
        return scorer.means(scorer.episodes(config.validation, 0, "test"), EPISODES)["accuracy"].mean()

    def peer_accuracy(backbone: nn.Module, dataset, episodes: int) -> float:
        return evaluate(PrototypicalNetworks(backbone), loader(dataset, episodes), DEVICE, use_tqdm=False)

    images, cached, scores = folder("test"), Scorer.of(meta, test, Classes()), SimpleNamespace()
    times = race(
        f"{EPISODES} episodes from images, and EasyFSL's first {SLOW_EPISODES}",
        {
            "taskwise": lambda: accuracy(Scorer.of(meta, test, Classes())),
            "EasyFSL": lambda: peer_accuracy(network, images, SLOW_EPISODES),
        },
        rounds=3,
    )
    print(f"  for each episode: {times['EasyFSL'] / SLOW_EPISODES * EPISODES / times['taskwise']:.0f}x")
    labels = [label for label, rows in enumerate(cached.pool.members.values()) for _ in rows]
    features = FeaturesDataset(labels, torch.from_numpy(cached.pool.rows.features), list(cached.pool.members))
    race(
        f"{EPISODES} episodes from cached features",
        {
            "taskwise": lambda: setattr(scores, "ours", accuracy(cached)),
            "EasyFSL": lambda: setattr(scores, "theirs", peer_accuracy(nn.Identity(), features, EPISODES)),
        },
        rounds=3,
    )
    print(f"  accuracy, each on its own draw of episodes: {scores.ours:.3f} and {scores.theirs:.3f}")
    assert abs(scores.ours - scores.theirs) < 0.015


if __name__ == "__main__":
    random.seed(0)
    training()
    evaluation()
