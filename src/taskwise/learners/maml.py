"""Model-agnostic meta-learning: gradient steps on all of a network's weights."""

import copy
from functools import partial
from typing import Literal, final

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from taskwise.episodes import Examples
from taskwise.errors import TaskwiseError
from taskwise.functional import affine, call_per_task
from taskwise.hyperparameters import EXAMPLE_WEIGHTS, Hyperparameter, Psi, fixed
from taskwise.learners.base import Learner, Predictor, Problem, losses
from taskwise.learners.task_norm import TaskNormalised
from taskwise.solvers.descent import descend, gradient_of

START = "start."
"""The prefix, in ψ, of the initialisation's tensors."""


@final
class Maml(Learner):
    """Takes plain gradient steps on `network` and a linear head, from an initialisation that is part of ψ.

    The network is called functionally, for all tasks at once, and in evaluation mode: dropout is off.

    Args:
        network: Any module from a batch of inputs to `problem.features` features. It is copied.
        order: 2 differentiates through the steps' gradients; 1 treats them as constants.
        ways: Give each of this many classes its own starting head, as the paper does. By default, new
            classes all start from one shared vector, so that any number of them works.
        statistics: What batch normalisation uses for a query: those of the `support`, or those of the
            query `batch`. The paper's code does the latter, which lets queries see each other.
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
        statistics: Literal["support", "batch"] = "support",
    ) -> None:
        self._body = TaskNormalised(copy.deepcopy(network).eval())
        self._steps, self._order, self._transductive = steps, order, statistics == "batch"
        head = nn.Linear(problem.features, problem.outputs or ways or 1)
        if problem.classification:
            nn.init.zeros_(head.bias)
        start: Psi = {
            f"body.{name}": p for name, p in self._body.network.named_parameters() if p.requires_grad
        }
        start |= {"head.weight": head.weight, "head.bias": head.bias}
        self._names = list(start)
        self.hyperparameters = {
            "weights": EXAMPLE_WEIGHTS,
            "rate": Hyperparameter(rate, learned=False, reach=1.0),
            "norm": fixed(0.0),
        }
        for name, value in start.items():  # a conditional policy shifts the body's biases and scales only
            reach = 1.0 if value.ndim == 1 and name.startswith("body.") else 0.0
            self.hyperparameters[START + name] = Hyperparameter(value.detach(), positive=False, reach=reach)

    def fit(self, support: Examples, psi: Psi) -> Predictor:
        self._body.network.to(support.inputs.device, support.inputs.dtype)
        start = {name: psi[START + name] for name in self._names}
        for name in ("head.weight", "head.bias"):
            start[name] = _for_outputs(start[name], support.outputs)
        sizes = [value[0].numel() for value in start.values()]
        shares = support.mask * psi["weights"] / support.mask.sum(1, keepdim=True).clamp_min(1)
        norm = psi["norm"][:, None, None] if bool(psi["norm"].any()) else None

        def unpack(flat: Tensor) -> dict[str, Tensor]:
            parts = zip(start.items(), flat.split(sizes, 1), strict=True)
            return {name: part.view(like.shape) for (name, like), part in parts}

        def objective(flat: Tensor) -> Tensor:
            tensors = unpack(flat)
            total = (losses(self._run(tensors, support.inputs, support.mask)[0], support) * shares).sum()
            return total if norm is None else total + (norm * tensors["head.weight"].square()).sum()

        flat = torch.cat([value.flatten(1) for value in start.values()], 1)
        gradient = partial(gradient_of, objective, differentiable=self._order == 2)
        tensors = unpack(descend(gradient, flat, psi["rate"][:, None], self._steps, "sgd"))
        if self._body.layers and not self._transductive:
            tensors |= self._run(tensors, support.inputs, support.mask)[1]
        return Predictor(self._forward, tensors)

    def _forward(self, tensors: dict[str, Tensor], inputs: Tensor) -> Tensor:
        return self._run(tensors, inputs, inputs.flatten(2).ne(0).any(2))[0]  # padding is all zeros

    def _run(self, tensors: dict[str, Tensor], inputs: Tensor, valid: Tensor) -> tuple[Tensor, dict]:
        body = {name.removeprefix("body."): t for name, t in tensors.items() if name.startswith("body.")}
        if self._body.layers:
            given = {name: tensors[name] for name in self._body.layers if name in tensors}
            features, statistics = self._body(body, inputs, valid, given)
        else:
            features, statistics = call_per_task(self._body.network, body, inputs), {}
        return affine(features, tensors["head.weight"].mT, tensors["head.bias"]), statistics


def _for_outputs(head: Tensor, outputs: int) -> Tensor:
    if head.shape[1] == 1:
        return head.expand(-1, outputs, *head.shape[2:])
    if head.shape[1] < outputs:
        raise TaskwiseError(
            f"This MAML run has a head for {head.shape[1]} classes and got {outputs}. Use at most "
            f"{head.shape[1]}, or fit it without learner.ways so that it takes any number."
        )
    return head[:, :outputs]
