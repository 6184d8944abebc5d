"""Feature-Critic (Li et al., 2019): learn an auxiliary loss whose gradient helps on other domains.

θ is the extractor's weights, L the classification loss, and A the auxiliary loss, which a small network (the
*critic*) computes from a batch's features.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, final

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from taskwise.compute.randomness import seeded
from taskwise.config.schema import Share
from taskwise.domains.classifier import Batch, Classifier
from taskwise.domains.job import DomainJob, Phase
from taskwise.domains.methods.agg import Pooling
from taskwise.errors import TaskwiseError
from taskwise.networks.derivatives import plain_kernels
from taskwise.training import Optimiser

_MOST_WEIGHTS = 300_000_000  # the largest first layer that a critic may have


def feature_critic(
    phase: Phase,
    critic: Literal["set", "covariance"] = "set",
    hidden: PositiveInt = 100,
    weight: PositiveFloat = 1.0,
    scale: PositiveFloat = 1000.0,
    rate: PositiveFloat = 1e-4,
    warm: Share = 0.6,
    critic_only: Share = 0.05,
    frozen_from: Share = 1.0,
) -> Iterator[DomainJob]:
    """Train with AGG first, and then go on from its best weights with the critic's loss added.

    Args:
        critic: The critic's input: each feature vector (`set`), or FᵀF of the batch's features
            (`covariance`).
        hidden: The width of the critic's hidden layer.
        weight: β, the weight of the critic's output in the extractor's loss.
        scale: p, the factor on the meta-loss.
        rate: The critic's learning rate.
        warm: The fraction of the run's steps that the AGG phase takes.
        critic_only: The fraction of the second phase, at its start, in which only the critic learns.
        frozen_from: The fraction of the second phase after which the critic is fixed, and every source domain
            is used for training.
    """
    phase.require_two_sources()
    if not phase.classifier.trainable():
        raise TaskwiseError(
            "Feature-Critic trains the encoder, which is frozen. Pass --set encoder.neck=true."
        )
    phase.require_second_derivatives()
    network = Critic(phase.classifier.features, hidden, critic == "covariance", weight)
    yield Pooling(phase.part(warm))
    yield Criticised(phase.part(1 - warm), network, scale, rate, (critic_only, frozen_from))


@final
class Critic(nn.Module):
    """The auxiliary loss A: `weight` times a positive function of a batch's features, in any order."""

    def __init__(self, features: int, hidden: int, covariance: bool, weight: float) -> None:
        super().__init__()
        inputs = features**2 if covariance else features
        if inputs * hidden > _MOST_WEIGHTS:
            raise TaskwiseError(f"This critic would have {inputs * hidden:,} weights. Use method.critic=set.")
        self.covariance, self.weight = covariance, weight
        self.layers = nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, 1), nn.Softplus())

    def forward(self, features: Tensor) -> Tensor:
        inputs = (features.T @ features).flatten() if self.covariance else features
        return self.weight * self.layers(inputs).mean()


def meta_loss(
    classifier: Classifier,
    main: Sequence[Tensor],
    auxiliary: Sequence[Tensor],
    held_out: Sequence[Batch],
    rate: float,
) -> Tensor:
    """Return Σ tanh(CE(θ − α∇L − α∇A) − CE(θ − α∇L)) over the held-out batches. It is negative if A helps.

    `main` is ∇L, `auxiliary` is ∇A and `rate` is α. The two virtual networks share their dropout masks, so
    that only the critic makes them differ.
    """
    old = {
        name: (w - rate * g).detach()
        for (name, w), g in zip(classifier.trainable().items(), main, strict=True)
    }
    new = {name: w - rate * g for (name, w), g in zip(old.items(), auxiliary, strict=True)}
    dropout_seed, losses = int(torch.randint(2**31, ())), []
    for weights in (new, old):
        with seeded(dropout_seed, device=held_out[0].inputs.device), torch.set_grad_enabled(weights is new):
            losses.append(classifier.losses(held_out, classifier.extract(held_out, weights)))
    return torch.tanh(losses[0] - losses[1]).sum()


def gradients(
    classifier: Classifier, critic: Critic, batches: Sequence[Batch]
) -> tuple[Tensor, Sequence[Tensor], Sequence[Tensor]]:
    """Return the loss L and the extractor's gradients ∇L and ∇A. ∇A stays differentiable in the critic.

    As a side effect, the gradient of L is accumulated in the heads' `grad`.
    """
    with plain_kernels(classifier.extractor):
        features = classifier.extract(batches)
    loss, weights = classifier.losses(batches, features).sum(), list(classifier.trainable().values())
    auxiliary = torch.stack([critic(batch) for batch in features]).sum()
    (loss * batches[0].share).backward(inputs=list(classifier.heads.parameters()), retain_graph=True)
    main = torch.autograd.grad(loss, weights, retain_graph=True, materialize_grads=True)
    return loss, main, torch.autograd.grad(auxiliary, weights, create_graph=True, materialize_grads=True)


@final
class Criticised(DomainJob):
    """The second phase of Feature-Critic, in which the critic and the extractor train together.

    Each step holds out a random third of the source domains. The critic minimises `meta_loss` on those, and
    the extractor minimises L + A on the others.
    """

    def __init__(
        self, phase: Phase, critic: Critic, scale: float, rate: float, shares: tuple[float, float]
    ) -> None:
        super().__init__(phase)
        self._critic, self._scale = critic.to(phase.sources.device), scale
        self._learning_from, self._frozen_from = (share * phase.steps for share in shares)
        settings = self.training.model_copy(update={"rate": rate, "schedule": "constant", "milestones": []})
        self._outer = Optimiser(critic.parameters(), (), settings, self.ranks)
        self.parts |= {"critic": critic, "outer": self._outer}

    def learn(self, index: int) -> Tensor:
        if self.position(index) >= self._frozen_from:
            return self._learn_with_fixed_critic(index)
        order, n_held = self.shuffled(index), max(1, self.domains // 3)
        batches, held_out = self.batches(index, order[n_held:]), self.batches(index, order[:n_held], "meta")
        loss, main, auxiliary = gradients(self.classifier, self._critic, batches)
        outer = self._scale * meta_loss(self.classifier, main, auxiliary, held_out, self.training.rate)
        (outer * batches[0].share).backward(inputs=list(self._critic.parameters()))
        self._outer.step(index)
        if self.position(index) < self._learning_from:
            self.classifier.zero_grad()
        else:
            weights = self.classifier.trainable().values()
            for weight, grad_l, grad_a in zip(weights, main, auxiliary, strict=True):
                weight.grad = torch.empty_like(weight).copy_((grad_l + grad_a.detach()) * batches[0].share)
            self.update(index)
        return loss * batches[0].share

    def _learn_with_fixed_critic(self, index: int) -> Tensor:
        batches = self.batches(index)
        features = self.classifier.extract(batches)
        loss = self.classifier.losses(batches, features).sum() * batches[0].share
        auxiliary = torch.stack([self._critic(batch) for batch in features]).sum() * batches[0].share
        (loss + auxiliary).backward(inputs=self.optimiser.weights)
        self.update(index)
        return loss
