"""Unlabelled images, and abstaining: `unlabelled.py [images] [strangers]`.

Each episode draws its class shares from a Dirichlet distribution, and its pile and its queries by those
shares. Strangers, of classes that the episode lacks, join the pile only. Intervals are over the episodes.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from text_data import percent
from timing import CPU, DATA

import taskwise
from taskwise.api.pretrained import Pretrained
from taskwise.config import DataConfig
from taskwise.data.pool import Pool
from taskwise.data.reading import read
from taskwise.episodes import Examples
from taskwise.evaluation.features import embedded

CONDITIONS = {"Dirichlet(2)": (2.0, 0.0), "Dirichlet(0.5)": (0.5, 0.0), "a third strangers": (2.0, 1 / 3)}


@dataclass(frozen=True)
class Episode:
    """Row numbers. `members` are the rows of the pile that are no strangers."""

    support: np.ndarray
    members: np.ndarray
    pile: np.ndarray
    queries: np.ndarray


def episodes(
    labels: np.ndarray, count: int, ways: int, shots: int, size: int, condition: str
) -> Iterator[Episode]:
    concentration, strange = CONDITIONS[condition]
    for seed in range(count):
        random = np.random.default_rng([seed, shots])
        classes = random.choice(np.unique(labels), ways, replace=False)
        shares = random.dirichlet(np.full(ways, concentration))
        piled, asked = (random.multinomial(n, shares) for n in (round(size * (1 - strange)), size))
        parts = []
        for label, in_pile, in_queries in zip(classes, piled, asked, strict=True):
            rows = random.permutation(np.flatnonzero(labels == label))
            half = (len(rows) + shots) // 2  # a class gives the pile and the queries at most half each
            parts.append((rows[:shots], rows[shots:half][:in_pile], rows[half:][:in_queries]))
        support, members, queries = map(np.concatenate, zip(*parts, strict=True))
        others = random.permutation(np.flatnonzero(~np.isin(labels, classes)))
        strangers = others[: round(len(members) * strange / (1 - strange))]
        yield Episode(support, members, np.concatenate([members, strangers]), queries)


def gains(
    title: str,
    adapt: Callable[..., taskwise.Model],
    inputs: Any,
    labels: np.ndarray,
    drawn: Iterator[Episode],
) -> None:
    scores = []
    for episode in drawn:
        support = (inputs[episode.support], labels[episode.support])
        models = adapt(support), adapt(support, unlabelled=inputs[episode.pile])
        asked = episode.queries, episode.members
        scores.append([[np.mean(m.predict(inputs[rows]) == labels[rows]) for m in models] for rows in asked])
    (without, helped), (pile_without, pile_helped) = np.transpose(scores, (1, 2, 0))
    print(
        f"{title}, {len(scores)} episodes: {100 * without.mean():.1f} without, "
        f"gain {percent(helped - without)}; on the pile itself, gain {percent(pile_helped - pile_without)}",
        flush=True,
    )


@cache
def cifar() -> tuple[np.ndarray, np.ndarray, taskwise.Run]:
    """ResNet-18's features of cifar-fs/test, their labels, and a run that adapts on them as the encoder does.

    That spares passing each image through the network in every episode.
    """
    images = read(DATA / "cifar-fs" / "test", DataConfig())
    trained = Pretrained("timm:resnet18.a1_in1k").trained_for(images, {})
    features = embedded(Pool.of(images, trained.preprocessing), trained.method.encoder, CPU).rows.features
    bare = {"adapting.heads": True, "encoder.neck": False, "validation.calibration_episodes": 0}
    return (
        features,
        images.labels,
        taskwise.fit((features, images.labels), learner="gaussian", steps=0, set=bare),
    )


def images() -> None:
    """Five ways, with 75 unlabelled images."""
    features, labels, run = cifar()
    for shots, count in ((1, 100), (5, 50)):
        for condition in CONDITIONS:
            drawn = episodes(labels, count, 5, shots, 75, condition)
            gains(f"cifar-fs, {shots} shots, {condition}", run.adapt, features, labels, drawn)


def strangers() -> None:
    """Five ways and five shots of cifar-fs, beside the plain distance with a plain leave-one-out limit."""
    features, labels, run = cifar()
    shares: dict[str, list] = {"taskwise": [], "plain distance": []}
    for episode in episodes(labels, 100, 5, 5, 300, "a third strangers"):
        model = run.adapt((features[episode.support], labels[episode.support]))
        asked = [features[rows] for rows in (episode.pile[len(episode.members) :], episode.queries)]
        tables = (model.predict_table(rows, abstain=True) for rows in asked)
        shares["taskwise"].append([np.mean(table["prediction"] == "none of these") for table in tables])

        support = Examples.of(torch.from_numpy(features[episode.support])[None], torch.arange(25)[None] // 5)
        centres = support.class_centres()[0]
        left_out = torch.cdist(support.inputs[0], centres) * (1 + support.dense_targets()[0] / 4)
        limit = np.quantile(left_out.amin(1), 0.9, method="weibull")
        distances = (torch.cdist(torch.from_numpy(rows), centres).amin(1).numpy() for rows in asked)
        shares["plain distance"].append([np.mean(distance > limit) for distance in distances])
    for name, pairs in shares.items():
        caught, lost = np.transpose(pairs)
        print(f"cifar-fs, {name}: catches {percent(caught)}, turns away {percent(lost)}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (images, strangers)}
    for part in sys.argv[1:] or parts:
        parts[part]()
