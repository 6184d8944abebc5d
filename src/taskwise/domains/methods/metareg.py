"""MetaReg (Balaji et al., 2018), as we read its paper: learn a weighted L1 penalty, then train with it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import final

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from taskwise.config import TrainingConfig
from taskwise.config.schema import Share
from taskwise.domains.classifier import Batch, Classifier
from taskwise.domains.job import DomainJob, Phase
from taskwise.errors import TaskwiseError
from taskwise.networks.copying import copy_of
from taskwise.networks.derivatives import plain_kernels
from taskwise.training import Optimiser

HEAD = "head"
Loss = Callable[[Mapping[str, Tensor]], Tensor]


def metareg(
    phase: Phase,
    share: Share = 0.3,
    steps: PositiveInt = 3,
    inner_rate: PositiveFloat = 0.01,
    rate: PositiveFloat = 1e-4,
) -> Iterator[DomainJob]:
    """Learn a penalty on the shared head or, if each domain has its own head, on the extractor's matrices.

    Args:
        share: The fraction of the steps that learn the penalty, on a copy of the network. The other steps
            train the original network, from its initial weights, with that penalty.
        steps: How many differentiable inner steps are taken on one domain before another is scored.
        inner_rate: The learning rate of those steps.
        rate: Adam's learning rate for the penalty's coefficients ρ.
    """
    names = [HEAD] if len(phase.classifier.heads) == 1 else _matrices(phase.classifier)
    return _phases(phase, names, share, steps, inner_rate, rate)


def metareg_final_layer(
    phase: Phase,
    share: Share = 0.3,
    steps: PositiveInt = 1,
    inner_rate: PositiveFloat = 0.01,
    rate: PositiveFloat = 1e-4,
) -> Iterator[DomainJob]:
    """Run `metareg` with the penalty on the extractor's last trainable matrix only."""
    return _phases(phase, _matrices(phase.classifier)[-1:], share, steps, inner_rate, rate)


def _matrices(classifier: Classifier) -> list[str]:
    """Return the names of the extractor's trainable matrices, or raise an error if it has none."""
    if names := [name for name, weight in classifier.trainable().items() if weight.ndim > 1]:
        return names
    raise TaskwiseError(
        "This MetaReg regularises the encoder, which is frozen. Pass --set encoder.neck=true."
    )


def _phases(
    phase: Phase, names: list[str], share: float, steps: int, inner_rate: float, rate: float
) -> Iterator[DomainJob]:
    """Yield the two phases that learn and then apply a penalty on the weights called `names`."""
    phase.require_two_sources()
    if names != [HEAD]:
        phase.require_second_derivatives()
    scratch = copy_of(phase.classifier)
    if len(scratch.heads) == 1:
        scratch.heads = nn.ModuleList(copy_of(scratch.heads[0]) for _ in phase.sources.train)
    penalty = Penalty(_regularised(scratch, names, 0))
    yield LearningThePenalty(
        replace(phase, classifier=scratch, share=share), penalty, steps, inner_rate, rate
    )
    yield UnderThePenalty(phase.part(1 - share), penalty.requires_grad_(False))


def _regularised(classifier: Classifier, names: Sequence[str], domain: int) -> dict[str, Tensor]:
    """Return the penalised weights by name. `HEAD` stands for the weight matrix of this domain's head."""
    weights = {HEAD: classifier.head(domain).get_parameter("weight"), **classifier.trainable()}
    return {name: weights[name] for name in names}


@final
class Penalty(nn.Module):
    """R(w) = Σ ρ_i |w_i|, with one learned ρ_i of either sign for each weight."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.names = list(weights)
        self.rho = nn.ParameterList(torch.zeros_like(weight) for weight in weights.values())

    def forward(self, weights: Mapping[str, Tensor]) -> Tensor:
        terms = [(rho * weights[name].abs()).sum() for name, rho in zip(self.names, self.rho, strict=True)]
        return torch.stack(terms).sum()


def meta_loss(
    classifier: Classifier, penalty: Penalty, first: Batch, second: Batch, steps: int, rate: float
) -> Tensor:
    """Return the loss on `second` after virtual steps on `first`'s penalised loss, differentiable in ρ."""
    on_first, on_second = (
        _loss_function(classifier, penalty.names, batch, first.domain) for batch in (first, second)
    )
    weights = {
        n: w.detach().requires_grad_()
        for n, w in _regularised(classifier, penalty.names, first.domain).items()
    }
    for _ in range(steps):
        gradients = torch.autograd.grad(
            on_first(weights) + penalty(weights), list(weights.values()), create_graph=True
        )
        weights = {name: w - rate * g for (name, w), g in zip(weights.items(), gradients, strict=True)}
    return on_second(weights)


def _loss_function(classifier: Classifier, names: list[str], batch: Batch, head_domain: int) -> Loss:
    """Return the batch's loss as a function of the penalised weights.

    If only the head is penalised, the features are computed once and the bias is that of `head_domain`.
    """
    if names != [HEAD]:
        return lambda weights: classifier.loss([replace(batch, share=1.0)], weights)
    with torch.no_grad():
        features = classifier.extract([batch], {})[0]
        bias = classifier.head(head_domain).get_parameter("bias").clone()
    return lambda weights: nn.functional.cross_entropy(features @ weights[HEAD].T + bias, batch.classes)


@final
class LearningThePenalty(DomainJob):
    """The first phase: an ordinary step with a head for each domain, then a step on ρ from two domains."""

    def __init__(self, phase: Phase, penalty: Penalty, steps: int, inner_rate: float, rate: float) -> None:
        super().__init__(phase)
        self._penalty, self._inner = penalty, (steps, inner_rate)
        self._outer = Optimiser(penalty.parameters(), (), TrainingConfig(rate=rate), self.ranks)
        self.parts |= {"penalty": penalty, "outer": self._outer}

    def learn(self, index: int) -> Tensor:
        loss = self.classifier.loss(self.batches(index))
        loss.backward()
        self.update(index)
        first, second = self.batches(index, self.shuffled(index)[:2], "meta")
        with plain_kernels(self.classifier.extractor):
            outer = meta_loss(self.classifier, self._penalty, first, second, *self._inner) * first.share
        outer.backward(inputs=list(self._penalty.parameters()))
        self._outer.step(index)
        return loss


@final
class UnderThePenalty(DomainJob):
    """The second phase: ordinary steps on the classification loss plus the learned, fixed penalty."""

    def __init__(self, phase: Phase, penalty: Penalty) -> None:
        super().__init__(phase)
        self._penalty = penalty

    def learn(self, index: int) -> Tensor:
        loss = self.classifier.loss(self.batches(index))
        penalty = self._penalty(_regularised(self.classifier, self._penalty.names, 0))
        (loss + penalty / self.ranks.count).backward()
        self.update(index)
        return loss
