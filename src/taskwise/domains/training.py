"""From domains and an encoder to a trained classifier, chosen on the source domains alone."""

import itertools
from dataclasses import dataclass, replace
from typing import Self, final

import numpy as np
import pandas as pd
from torch import Tensor, nn

from taskwise.compute.devices import device_of
from taskwise.compute.randomness import seeded
from taskwise.config import build_part
from taskwise.data.pool import Pool
from taskwise.domains.classifier import Classifier, Labelled, Sources
from taskwise.domains.config import DomainConfig
from taskwise.domains.job import Phase
from taskwise.domains.methods import METHODS
from taskwise.domains.reading import Domains
from taskwise.encoders import Embedding
from taskwise.errors import TaskwiseError, choose, listing, warn
from taskwise.evaluation.features import through_frozen
from taskwise.models.assembly import feature_width
from taskwise.training import Outcome, Plan, Ranks, train
from taskwise.training.timing import Allowance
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
        device, protocol, mixed = device_of(encoder), config.protocol, config.training.mixed_precision
        if config.training.batch < max(2, ranks.count):
            raise TaskwiseError(
                "training.batch, the examples of each domain, must be 2 or more, and one a rank."
            )
        parts = encoder.split() if protocol.cache and not config.training.augment else None
        prefix, extractor = parts or (nn.Identity(), encoder)
        views = [pool]
        if parts or protocol.views:
            networks = [prefix, *(nn.Sequential(_View(kind), prefix) for kind in protocol.views)]
            views = [through_frozen(pool, network, device, mixed) for network in networks]
        places, labels = views[0].members[""], domains.data.labels
        classes = _classes({name: np.unique(labels[domains.rows(name)]) for name in names}, protocol.heads)

        def labelled(part: str) -> list[Labelled]:
            by_domain = [domains.rows(name, part) for name in names]
            indices = [pd.Index(classes[number % len(classes)]) for number in range(len(names))]
            return [
                Labelled(places[rows], index.get_indexer(labels[rows]))
                for rows, index in zip(by_domain, indices, strict=True)
            ]

        sources = Sources(
            views, labelled("train"), labelled("val"), config.training.augment, device, ranks, mixed
        )
        if empty := [name for name, part in zip(names, sources.train, strict=True) if not len(part.rows)]:
            raise TaskwiseError(
                f"{listing(empty)} has no training examples. Add its list, or remove the domain."
            )
        with seeded(config.seed, "heads"):
            classifier = Classifier(
                extractor,
                feature_width(encoder, pool.format.shape),
                list(map(len, classes)),
                protocol.head_gain,
                mixed,
            )
        return cls(Phase(classifier.to(device), sources, config), places, classes)


def _classes(present: dict[str, np.ndarray], heads: str) -> list[np.ndarray]:
    every = np.unique(np.concatenate(list(present.values())))
    if heads == "domain" or (
        heads == "auto" and np.mean([len(classes) for classes in present.values()]) <= len(every) / 2
    ):
        return list(present.values())
    for name, classes in present.items():
        if len(classes) < len(every):
            warn(f"The domain {name} has no examples of {listing(np.setdiff1d(every, classes))}. Others do.")
    return [every]


def train_method(phase: Phase, space: Workspace, allowance: Allowance | None = None) -> Outcome:
    """Train each of the method's phases, and return their joined history. They share any `allowance`."""
    config, whole, left = phase.config, Outcome([0], [float("inf")], [0]), 1.0
    jobs = build_part("method", choose("method", config.method.name, METHODS), config.method.options, phase)
    for number in itertools.count(1):
        with seeded(config.seed, "phase", number):
            job = next(jobs, None)
        if job is None or whole.diverged[0]:
            break
        plan = Plan(
            job.phase.steps,
            config.protocol.checks,
            checkpoint=space.checkpoint(f"phase{number}"),
            checkpoint_seconds=config.training.checkpoint_seconds,
            label=type(job).__name__,
            watch=space.watcher(config.training.tensorboard, after=whole),
            allowance=allowance and replace(allowance, share=job.phase.share / max(left, 1e-9)),
        )
        whole, left = whole.followed_by(train(job, plan)), left - job.phase.share
    phase.classifier.eval()
    return whole
