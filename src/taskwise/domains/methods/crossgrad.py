"""CrossGrad (Shankar et al., 2018): augment the data with inputs perturbed towards other domains."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import final

import torch
from pydantic import PositiveFloat
from torch import Tensor

from taskwise.config.schema import Share
from taskwise.domains.classifier import Batch, Classifier
from taskwise.domains.job import DomainJob, Phase
from taskwise.networks.copying import copy_of
from taskwise.training import Optimiser


def crossgrad(phase: Phase, size: PositiveFloat = 1.0, mix: Share = 0.5) -> Iterator[DomainJob]:
    """Train the label classifier beside a domain classifier, each also on inputs perturbed by the other.

    The label classifier gets x + ε · clip(∇ₓ domain loss), and the domain classifier x + ε · clip(∇ₓ label
    loss), with gradients clipped to ±0.1. If the encoder's frozen layers are cached, x is their output.

    Args:
        size: The step size ε.
        mix: The weight of the loss on perturbed inputs. The original inputs have weight 1 − `mix`.
    """
    phase.require_two_sources()
    yield CrossGrad(phase, size, mix)


@final
class CrossGrad(DomainJob):
    """Takes one step for the label classifier and one for its `rival`, the domain classifier."""

    def __init__(self, phase: Phase, size: float, mix: float) -> None:
        super().__init__(phase)
        self._size, self._mix = size, mix
        model = self.classifier
        rival = Classifier(copy_of(model.extractor), model.features, [self.domains], mixed=model.mixed)
        self._rival = rival.to(phase.sources.device).train()
        self._rival_optimiser = Optimiser(
            rival.extractor.parameters(), rival.heads.parameters(), self.training, self.ranks
        )
        self.parts |= {"rival": self._rival, "rival_optimiser": self._rival_optimiser}

    def learn(self, index: int) -> Tensor:
        by_class = self.batches(index)
        by_domain = [
            replace(batch, classes=torch.full_like(batch.classes, batch.domain)) for batch in by_class
        ]
        loss, against_classes = self._perturb(self.classifier, by_class)
        _, against_domains = self._perturb(self._rival, by_domain)
        pairs = (self.classifier, by_class, against_domains), (self._rival, by_domain, against_classes)
        for network, batches, inputs in pairs:
            perturbed = [replace(batch, inputs=x) for batch, x in zip(batches, inputs, strict=True)]
            (self._mix * network.loss(perturbed)).backward()
        self.update(index)
        self._rival_optimiser.step(self.position(index))
        return loss

    def _perturb(self, network: Classifier, batches: Sequence[Batch]) -> tuple[Tensor, list[Tensor]]:
        """Return the network's loss on the batches, and their inputs perturbed so as to raise it.

        The same backward pass leaves the weights' gradients on the original inputs, scaled by 1 − `mix`.
        """
        inputs = [batch.inputs.detach().requires_grad_() for batch in batches]
        loss = network.loss([replace(batch, inputs=x) for batch, x in zip(batches, inputs, strict=True)])
        loss.backward()
        for weight in network.parameters():
            if weight.grad is not None:
                weight.grad *= 1 - self._mix
        return loss, [
            (x + self._size * x.grad.clamp(-0.1, 0.1)).detach() for x in inputs if x.grad is not None
        ]
