"""The training step, batches and validation that all domain methods share."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from taskwise.compute.randomness import generator, seeded
from taskwise.config import build_part
from taskwise.domains.classifier import Batch, Classifier, Sources
from taskwise.domains.config import DomainConfig
from taskwise.errors import TaskwiseError
from taskwise.networks.derivatives import lacking_derivative
from taskwise.regularizers import L2SP
from taskwise.training import Job, Optimiser
from taskwise.training.selection import PARTS


@dataclass(frozen=True)
class Phase:
    """One stage of a domain method: the classifier, its data and settings, and how long it trains.

    `share` is the fraction of the run's steps that this phase takes. Methods such as AGG have one phase.
    """

    classifier: Classifier
    sources: Sources
    config: DomainConfig
    share: float = 1.0

    @property
    def steps(self) -> int:
        """The number of steps in this phase's schedule."""
        return round(self.share * self.config.training.steps)

    def part(self, share: float) -> "Phase":
        """Return a copy of this phase that takes the fraction `share` of the run's steps."""
        return replace(self, share=share)

    def require_two_sources(self) -> None:
        """Raise an error if there is only one source domain, for methods that compare source domains."""
        if len(self.sources.train) < 2:
            raise TaskwiseError(
                f"{self.config.method.name} learns from how source domains differ, and one is left once the "
                "target is held out. Add a domain, or use --method agg."
            )

    def require_second_derivatives(self) -> None:
        """Raise an error, before any training, if the extractor cannot be differentiated twice."""
        inputs = self.sources.batch(0, 2 * self.sources.ranks.count, "trial").inputs
        if lacking := lacking_derivative(self.classifier.extractor, inputs, order=2):
            raise TaskwiseError(
                f"{self.config.method.name} differentiates twice, and there is no second derivative of "
                f"{lacking}. Use --method agg, or --set encoder.tune=none --set encoder.neck=true."
            )


class DomainJob(Job):
    """Runs one phase in the training loop. A method subclasses it and implements `learn`.

    L2-SP, if it is on, is anchored at the weights that the phase starts from. A subclass's name is part of
    the key of its random batches, so renaming it changes the results of seeded and resumed runs.
    """

    def __init__(self, phase: Phase) -> None:
        self.phase, self.classifier, self.ranks = phase, phase.classifier, phase.sources.ranks
        self.model, self.domains = phase.classifier, len(phase.sources.train)
        self.training = phase.config.training.model_copy(update={"steps": phase.steps})
        self.optimiser = Optimiser(
            self.classifier.extractor.parameters(),
            self.classifier.heads.parameters(),
            self.training,
            self.ranks,
        )
        self.parts = {"optimiser": self.optimiser}
        self._l2sp = None
        if (options := phase.config.regularizers.get("l2sp")) is not None:
            self._l2sp = build_part("regularizers.l2sp", L2SP, options, self.classifier.trainable())

    @abstractmethod
    def learn(self, index: int) -> Tensor:
        """Take training step `index`, and return this rank's share of the classification loss."""

    def step(self, index: int) -> Tensor:
        device = self.phase.sources.device
        self.classifier.train()
        with seeded(self.phase.config.seed, "dropout", index, self.ranks.rank, device=device):
            loss = self.learn(index)
        modules = [self.model, *(part for part in self.parts.values() if isinstance(part, nn.Module))]
        self.ranks.average(buffer for module in modules for buffer in module.buffers())
        return loss.detach()

    def update(self, index: int) -> None:
        """Add L2-SP's gradient, if it is on, to the classifier's gradients, and take an optimiser step."""
        if self._l2sp is not None:
            (self._l2sp(self.classifier.trainable()) / self.ranks.count).backward()
        self.optimiser.step(self.position(index))

    def batches(
        self, index: int, domains: Iterable[int] | None = None, purpose: str = "train"
    ) -> list[Batch]:
        """Draw step `index`'s batch from each of `domains`, which by default are all source domains.

        Batches for another purpose than `train` are meta-test batches. They are half as large, as in the
        Feature-Critic code.
        """
        size = (
            self.training.batch if purpose == "train" else max(self.training.batch // 2, 2, self.ranks.count)
        )
        key = self.phase.config.seed, type(self).__name__, purpose, index
        return [
            self.phase.sources.batch(d, size, *key)
            for d in (range(self.domains) if domains is None else domains)
        ]

    def shuffled(self, index: int) -> list[int]:
        """Return the indices of the source domains in a random order that depends on the step."""
        return generator(self.phase.config.seed, "domains", index).permutation(self.domains).tolist()

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        """Return the error rate on the validation splits, averaged over the source domains."""
        sources, errors = self.phase.sources, []
        for domain, part in enumerate(sources.val):
            if len(part.rows):
                features = sources.features(part.rows, self.classifier.extractor)
                predicted = self.classifier.head(domain)(features.to(sources.device)).argmax(1).cpu().numpy()
                errors.append((predicted != part.classes) / len(predicted))
        if not errors:
            return {}
        parts = np.concatenate(errors) * sum(map(len, errors)) / len(errors)  # each domain counts the same
        return {"validation_error": float(parts.mean()), PARTS: parts}
