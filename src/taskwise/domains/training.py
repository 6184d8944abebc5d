"""Setting up and training a domain classifier. Model selection uses the source domains alone."""

import copy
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
from taskwise.domains.classifier import Classifier, LabelledRows, Sources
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
    """A fixed transformation of images: a horizontal `flip`, or conversion to `grey`."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind = kind

    def forward(self, images: Tensor) -> Tensor:
        return images.flip(-1) if self.kind == "flip" else images.mean(1, keepdim=True).expand_as(images)

    def extra_repr(self) -> str:
        return self.kind


@dataclass(frozen=True)
class Setup:
    """A phase that is ready to train, with what is needed to map examples and labels into it.

    Attributes:
        phase: The classifier, the source data and the settings, for all of the run's steps.
        pool_rows: For each example of the `Domains`, its row in the pools of `phase.sources.views`.
        classes: The class labels of each head, in the order of its outputs.
    """

    phase: Phase
    pool_rows: np.ndarray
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
        """Build the classifier and its training data, caching the output of the encoder's frozen layers.

        `names` are the source domains. `pool` has a single group of rows, which lists every example of
        `domains` in order.
        """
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
        pool_rows, labels = views[0].members[""], domains.data.labels
        present = {name: np.unique(labels[domains.rows(name)]) for name in names}
        classes = _classes_of_heads(present, protocol.heads)

        def labelled(part: str) -> list[LabelledRows]:
            by_domain = [domains.rows(name, part) for name in names]
            indices = [pd.Index(classes[number % len(classes)]) for number in range(len(names))]
            return [
                LabelledRows(pool_rows[rows], index.get_indexer(labels[rows]))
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
        return cls(Phase(classifier.to(device), sources, config), pool_rows, classes)


def _classes_of_heads(present: dict[str, np.ndarray], heads: str) -> list[np.ndarray]:
    """Return the class labels of each head, given the classes that are `present` in each source domain."""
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
    """Train each of the method's phases in turn, and return their joined history.

    In a timed run, the phases divide the `allowance` in proportion to their shares.
    """
    config, outcome, share_left, steps_on_copy = phase.config, Outcome([0], [float("inf")], [0]), 1.0, 0
    jobs = build_part("method", choose("method", config.method.name, METHODS), config.method.options, phase)
    for number in itertools.count(1):
        with seeded(config.seed, "phase", number):
            job = next(jobs, None)
        if job is None or outcome.diverged[0]:
            break
        plan = Plan(
            job.phase.steps,
            config.protocol.checks,
            checkpoint=space.checkpoint(f"phase{number}"),
            checkpoint_seconds=config.training.checkpoint_seconds,
            label=type(job).__name__,
            watch=space.watcher(config.training.tensorboard, after=outcome),
            allowance=allowance and replace(allowance, share=job.phase.share / max(share_left, 1e-9)),
        )
        earlier, weights = outcome, copy.deepcopy(phase.classifier.state_dict())
        outcome, share_left = outcome.followed_by(train(job, plan)), share_left - job.phase.share
        was_validated = earlier.step > steps_on_copy and "validation_error" in earlier.history[-1]
        if was_validated and earlier.lowest < outcome.lowest:  # a later phase competes with the one before
            phase.classifier.load_state_dict(weights)
            outcome = replace(outcome, chosen=earlier.chosen, lowest=earlier.lowest)
        if job.phase.classifier is not phase.classifier:  # MetaReg's first phase trains only a copy
            steps_on_copy = outcome.step
    if outcome.chosen[0] <= steps_on_copy:  # the classifier still has its initial weights
        outcome.chosen = [0]
    phase.classifier.eval()
    return outcome
