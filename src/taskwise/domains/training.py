"""From domains and an encoder to a trained classifier, chosen on the source domains alone."""

import copy
import itertools
import time
from dataclasses import dataclass, replace
from typing import Self, final

import numpy as np
import pandas as pd
from torch import Tensor, nn

from taskwise.assembly import feature_width
from taskwise.config import build_part
from taskwise.data.pool import Pool
from taskwise.devices import device_of
from taskwise.domains.classifier import Classifier, Labelled, Sources
from taskwise.domains.config import DomainConfig
from taskwise.domains.job import Phase
from taskwise.domains.methods import METHODS
from taskwise.domains.reading import Domains
from taskwise.encoders import Embedding
from taskwise.errors import TaskwiseError, choose, listing, warn
from taskwise.evaluation.features import through_frozen
from taskwise.randomness import seeded
from taskwise.training import Outcome, Plan, Ranks, train
from taskwise.training.timing import seconds_per_step
from taskwise.training.workspace import Workspace


@final
class _View(nn.Module):
    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind = kind

    def forward(self, images: Tensor) -> Tensor:
        return images.flip(-1) if self.kind == "flip" else images.mean(1, keepdim=True).expand_as(images)

    def extra_repr(self) -> str:
        return self.kind


@dataclass(frozen=True)
class Setup:
    """A phase that is ready to train.

    Attributes:
        places: Each example's row in the views.
        classes: The labels of each head.
    """

    phase: Phase
    places: np.ndarray
    classes: list[np.ndarray]

    @classmethod
    def of(
        cls,
        domains: Domains,
        names: list[str],
        pool: Pool,
        encoder: Embedding,
        config: DomainConfig,
        ranks: Ranks,
    ) -> Self:
        """`pool` has one member: each of the examples of `domains`. `names` are the sources."""
        device, protocol = device_of(encoder), config.protocol
        if config.training.batch < max(2, ranks.count):
            raise TaskwiseError(
                "training.batch, the examples of each domain, must be 2 or more, and one a rank."
            )
        parts = encoder.split() if protocol.cache and not config.training.augment else None
        prefix, extractor = parts or (nn.Identity(), encoder)
        views = [pool]
        if parts or protocol.views:
            networks = [prefix, *(nn.Sequential(_View(kind), prefix) for kind in protocol.views)]
            views = [through_frozen(pool, network, device) for network in networks]
        places, labels = views[0].members[""], domains.data.labels
        classes = _classes({name: np.unique(labels[domains.rows(name)]) for name in names}, protocol.heads)

        def labelled(part: str) -> list[Labelled]:
            found = [domains.rows(name, part) for name in names]
            indices = [pd.Index(classes[number % len(classes)]) for number in range(len(names))]
            return [
                Labelled(places[rows], own.get_indexer(labels[rows]))
                for rows, own in zip(found, indices, strict=True)
            ]

        sources = Sources(views, labelled("train"), labelled("val"), config.training.augment, device, ranks)
        if empty := [name for name, own in zip(names, sources.train, strict=True) if not len(own.rows)]:
            raise TaskwiseError(
                f"{listing(empty)} has no training examples. Add its list, or remove the domain."
            )
        with seeded(config.seed, "heads"):
            classifier = Classifier(
                extractor,
                feature_width(encoder, pool.format.shape),
                list(map(len, classes)),
                protocol.head_gain,
            )
        return cls(Phase(classifier.to(device), sources, config), places, classes)


def _classes(present: dict[str, np.ndarray], heads: str) -> list[np.ndarray]:
    every = np.unique(np.concatenate(list(present.values())))
    if heads == "domain" or (
        heads == "auto" and np.mean([len(own) for own in present.values()]) <= len(every) / 2
    ):
        return list(present.values())
    for name, own in present.items():
        if len(own) < len(every):
            warn(f"The domain {name} has no examples of {listing(np.setdiff1d(every, own))}. Others do.")
    return [every]


def train_method(phase: Phase, space: Workspace) -> Outcome:
    """Train each of the method's phases, and return their joined history."""
    config, whole = phase.config, Outcome([0], [float("inf")], [0])
    jobs = build_part("method", choose("method", config.method.name, METHODS), config.method.options, phase)
    for number in itertools.count(1):
        with seeded(config.seed, "phase", number):
            job = next(jobs, None)
        if job is None or whole.diverged[0]:
            break
        plan = Plan(job.phase.steps, config.protocol.checks, "best", space.checkpoint(f"phase{number}"))
        plan = replace(plan, checkpoint_seconds=config.training.checkpoint_seconds, label=type(job).__name__)
        whole = whole.followed_by(
            train(job, replace(plan, watch=space.watcher(config.training.tensorboard, after=whole)))
        )
    phase.classifier.eval()
    return whole


def steps_by(deadline: float, phase: Phase) -> int:
    """The steps that end by that monotonic time, less a fifth to score in. Each phase is timed on a copy."""
    trial, config = replace(phase, classifier=copy.deepcopy(phase.classifier)), phase.config
    step = checks = 0.0
    for job in build_part(
        "method", choose("method", config.method.name, METHODS), config.method.options, trial
    ):
        step += job.phase.share * seconds_per_step(job, min(2.0, (deadline - time.monotonic()) / 40))
        started = time.monotonic()
        job.validate()
        checks += config.protocol.checks * (time.monotonic() - started)
    left = 0.8 * (deadline - time.monotonic())
    return max(2, int(max(left - checks, left / 2) / step))
