"""AGG: plain pooling."""

from collections.abc import Iterator
from typing import final

from torch import Tensor

from taskwise.domains.job import DomainJob, Phase


def agg(phase: Phase) -> Iterator[DomainJob]:
    """The summed cross-entropy of one batch from each source domain."""
    yield Pooling(phase)


@final
class Pooling(DomainJob):
    """One step on a batch from each source."""

    def learn(self, index: int) -> Tensor:
        loss = self.classifier.loss(self.batches(index))
        loss.backward()
        self.update(index)
        return loss
