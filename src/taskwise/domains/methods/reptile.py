"""Reptile over domains. The code behind Shu's column is unpublished; this follows DomainBed's Fish."""

from collections.abc import Iterator
from typing import Annotated, final

import torch
from pydantic import Field
from torch import Tensor

from taskwise.domains.job import DomainJob, Phase


def reptile(phase: Phase, pull: Annotated[float, Field(gt=0, le=1)] = 0.5) -> Iterator[DomainJob]:
    """Take one optimiser step on each source domain in turn, and keep the fraction `pull` of the change."""
    yield Reptile(phase, pull)


@final
class Reptile(DomainJob):
    """Moves the weights from θ to θ′ by a step on each source domain, then sets θ ← θ + pull · (θ′ − θ)."""

    def __init__(self, phase: Phase, pull: float) -> None:
        super().__init__(phase)
        self._pull = pull

    def learn(self, index: int) -> Tensor:
        state = [*self.optimiser.weights, *(b for b in self.classifier.buffers() if b.is_floating_point())]
        before, losses = [tensor.detach().clone() for tensor in state], []
        for batch in self.batches(index, self.shuffled(index)):
            losses.append(self.classifier.loss([batch]))
            losses[-1].backward()
            self.update(index)
        with torch.no_grad():
            for tensor, start in zip(state, before, strict=True):
                tensor.lerp_(start, 1 - self._pull)
        return torch.stack(losses).sum()
