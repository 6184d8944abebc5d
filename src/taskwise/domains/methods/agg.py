"""AGG: ordinary training on the pooled examples of all source domains."""

from collections.abc import Iterator
from typing import final

from torch import Tensor

from taskwise.domains.job import DomainJob, Phase


def agg(phase: Phase) -> Iterator[DomainJob]:
    """Minimise the summed cross-entropy of one batch from each source domain."""
    yield Pooling(phase)


@final
class Pooling(DomainJob):
    """Takes one gradient step on the summed loss of a batch from each source domain."""

    def learn(self, index: int) -> Tensor:
        loss = self.classifier.loss(self.batches(index))
        loss.backward()
        self.update(index)
        return loss
