"""Model-agnostic meta-learning: gradient steps on all of a network's weights."""

from functools import partial
from typing import Literal, final

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from taskwise.episodes import Examples
from taskwise.errors import TaskwiseError, warn
from taskwise.learners.base import Learner, Predictor, Problem
from taskwise.learners.hyperparameters import EXAMPLE_WEIGHTS, Hyperparameter, Psi, fixed
from taskwise.likelihoods.losses import losses
from taskwise.networks.copying import copy_of
from taskwise.networks.derivatives import lacking_derivative
from taskwise.networks.functional import affine
from taskwise.networks.layers import numbers_per_row
from taskwise.networks.per_task import PerTask
from taskwise.networks.task_norm import Statistics, strip_norms
from taskwise.solvers.descent import descend, gradient_of

START = "start."
"""The prefix of the names under which ψ holds the meta-learned initial weights."""

_BYTES_PER_NUMBER = 8  # adaptation keeps each activation and its gradient, at four bytes each
_NOTABLE_BYTES = 1e9  # the user is told when one task's support needs more memory than this


@final
class Maml(Learner, nn.Module):
    """Takes plain gradient steps on `network` and a linear head, from initial weights that are part of ψ.

    The network is called functionally, for all tasks at once if its layers allow that. It runs in evaluation
    mode, so dropout is off. This learner is a module because it holds the network's frozen weights and
    buffers.

    Args:
        problem: The width of the network's output, and what is predicted.
        network: Any module that maps a batch of inputs to `problem.features` features. It is copied.
        steps: The number of inner gradient steps.
        rate: The inner learning rate.
        order: 2 differentiates through the inner gradients. 1 treats them as constants (first-order MAML).
        ways: If given, the head has separate initial weights for this many classes, as in the paper. By
            default all new classes start from one shared vector, so that any number of classes works.
        statistics: The statistics that batch normalisation applies to a query: those of the `support`, those
            of the query `batch`, or the layer's `running` ones. A frozen layer always uses its running ones.
            The paper's code uses the batch, which lets queries influence each other.
        bare_norms: Whether to replace each batch normalisation layer by a `BareNorm`, which computes weight ·
            (x − mean) / √(variance + eps) + bias and nothing else. It has no running statistics and no fused
            activation, and a layer that is called twice reuses its first call's statistics.
    """

    largest_support = 20_000
    shares_encoder = False

    def __init__(
        self,
        problem: Problem,
        network: nn.Module,
        steps: PositiveInt = 5,
        rate: PositiveFloat = 0.01,
        order: Literal[1, 2] = 2,
        ways: PositiveInt | None = None,
        statistics: Literal["support", "batch", "running"] = "support",
        bare_norms: bool = False,
    ) -> None:
        nn.Module.__init__(self)
        network = copy_of(network)
        if bare_norms:
            strip_norms(network)
        self.body = PerTask(network, keep_running=statistics == "running")
        self._steps, self._order, self._transductive = steps, order, statistics == "batch"
        self._numbers_per_row = problem.features
        head = nn.Linear(problem.features, problem.outputs or ways or 1)
        if problem.classification:
            nn.init.zeros_(head.bias)
        start: Psi = {f"body.{name}": weight for name, weight in self.body.start.items()}
        start |= {"head.weight": head.weight, "head.bias": head.bias}
        self._names, self._weight_count = list(start), sum(weight.numel() for weight in start.values())
        self.hyperparameters = {
            "weights": EXAMPLE_WEIGHTS,
            "rate": Hyperparameter(rate, learned=False, reach=1.0),
            "norm": fixed(0.0),
        }
        for name, value in start.items():  # a conditional policy shifts the body's biases and scales only
            reach = 1.0 if value.ndim == 1 and name.startswith("body.") else 0.0
            self.hyperparameters[START + name] = Hyperparameter(value.detach(), positive=False, reach=reach)

    def measure(self, inputs: Tensor) -> None:
        """Record how many activations the network computes for each row of inputs like these.

        `footprint` uses the count to decide how many tasks fit in a batch.
        """
        self._numbers_per_row = numbers_per_row(self.body.network, inputs)

    def footprint(self, examples: int, width: int) -> int:
        return examples * max(width, self._numbers_per_row) + self._weight_count

    def require_derivatives(self, inputs: Tensor) -> None:
        """Raise an error if, on inputs like these, the network lacks a derivative that training needs."""
        if (lacking := lacking_derivative(self.body.network, inputs, self._order)) is None:
            return
        if self._order == 2 and lacking_derivative(self.body.network, inputs, 1) is None:
            raise TaskwiseError(
                f"MAML differentiates twice, and there is no second derivative of {lacking}. "
                "Use first-order MAML, with --set learner.order=1, or replace that layer."
            )
        raise TaskwiseError(
            f"MAML needs gradients, and cannot get them through {lacking}. Replace that layer."
        )

    def fit(self, support: Examples, psi: Psi) -> Predictor:
        if (needed := support.mask.shape[1] * self._numbers_per_row * _BYTES_PER_NUMBER) > _NOTABLE_BYTES:
            warn(
                f"With this network MAML needs about {needed / 1e9:.0f} GB for the support of one task. "
                "If memory runs out, use fewer examples or another learner."
            )
        start = {name: psi[START + name] for name in self._names}
        for name in ("head.weight", "head.bias"):
            start[name] = _sized_for_outputs(start[name], support.outputs)
        sizes = [value[0].numel() for value in start.values()]
        loss_weights = support.mask * psi["weights"] / support.mask.sum(1, keepdim=True).clamp_min(1)
        # Skip a zero penalty on the CPU only. On a GPU the test would cost more than the penalty does.
        norm = None if psi["norm"].is_cpu and not psi["norm"].any() else psi["norm"][:, None, None]

        def unpack(flat: Tensor) -> dict[str, Tensor]:
            parts = zip(start.items(), flat.split(sizes, 1), strict=True)
            return {name: part.view(like.shape) for (name, like), part in parts}

        def objective(flat: Tensor) -> Tensor:
            tensors = unpack(flat)
            outputs, _ = self._run(tensors, support.inputs, support.mask)
            total = (losses(outputs, support) * loss_weights).sum()
            return total if norm is None else total + (norm * tensors["head.weight"].square()).sum()

        flat = torch.cat([value.flatten(1) for value in start.values()], 1)
        gradient = partial(gradient_of, objective, differentiable=self._order == 2)
        tensors = unpack(descend(gradient, flat, psi["rate"][:, None], self._steps, "sgd"))
        if self.body.norms and not self._transductive:
            tensors |= self._run(tensors, support.inputs, support.mask)[1]
        return Predictor(self._forward, tensors)

    def _forward(self, tensors: dict[str, Tensor], inputs: Tensor) -> Tensor:
        return self._run(tensors, inputs, None)[0]

    def _run(
        self, tensors: dict[str, Tensor], inputs: Tensor, valid: Tensor | None
    ) -> tuple[Tensor, Statistics]:
        """Return the outputs under `tensors`, and the batch normalisation statistics that were used.

        Statistics that `tensors` does not hold are measured on the `valid` rows.
        """
        weights = {name: tensors[f"body.{name}"] for name in self.body.start}
        known_statistics = {name: value for name, value in tensors.items() if name.startswith("statistics.")}
        features, statistics = self.body.forward(weights, inputs, valid, known_statistics)
        return affine(features, tensors["head.weight"].mT, tensors["head.bias"]), statistics


def _sized_for_outputs(head: Tensor, outputs: int) -> Tensor:
    """Return the head's initial weight or bias with `outputs` rows, by repeating a shared row or slicing."""
    if head.shape[1] == 1:
        return head.expand(-1, outputs, *head.shape[2:])
    if head.shape[1] < outputs:
        raise TaskwiseError(
            f"This MAML run has a head for {head.shape[1]} classes and got {outputs}. Use at most "
            f"{head.shape[1]}, or fit it without learner.ways so that it takes any number."
        )
    return head[:, :outputs]
