"""Gradient steps on a head over shared features."""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal, final

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from taskwise.compute.randomness import uniform
from taskwise.episodes import Examples
from taskwise.learners.base import Learner, Predictor, Problem, linear
from taskwise.learners.hyperparameters import EXAMPLE_WEIGHTS, Hyperparameter, Psi, fixed
from taskwise.likelihoods.losses import losses
from taskwise.networks.functional import affine
from taskwise.solvers.descent import as_stationary, descend, gradient_of
from taskwise.solvers.diversity import reward, reward_gradient


@final
class Bilevel(Learner):
    """Fits a new head to each task by a few gradient steps on the mean support loss plus norm · ‖head‖².

    The method that the papers call "Bilevel" is `optimizer="adam", rate=0.01, start="random",
    gradient="detached"`, with an MLP head in Chen and a linear head without bias in Shu.

    Args:
        head: `linear`, or `mlp`: one hidden layer as wide as the features, with LeakyReLU.
        bias: Whether the head's layers have biases.
        start: How the last layer is initialised: at `zero`, or at `random` as PyTorch initialises a linear
            layer, with a new draw for each episode. A hidden layer always starts at random.
        steps: The number of inner steps.
        optimizer: The optimiser that takes them.
        rate: The starting value of their learning rate.
        gradient: How the outer gradient treats the fitted head: as a constant (`detached`), as the result of
            the steps (`unrolled`), or as a minimiser (`implicit`, exact only if the steps converge).
        damping: The multiple of the identity that is added to the Hessian in the implicit gradient.
    """

    def __init__(
        self,
        problem: Problem,
        head: Literal["linear", "mlp"] = "linear",
        bias: bool = True,
        start: Literal["zero", "random"] = "zero",
        steps: PositiveInt = 5,
        optimizer: Literal["sgd", "adam"] = "sgd",
        rate: PositiveFloat = 0.01,
        gradient: Literal["detached", "unrolled", "implicit"] = "unrolled",
        damping: NonNegativeFloat = 1.0,
    ) -> None:
        self._hidden, self._bias, self._start = head == "mlp", bias, start
        self._steps, self._optimizer, self._gradient, self._damping = steps, optimizer, gradient, damping
        self.hyperparameters = {"weights": EXAMPLE_WEIGHTS, "rate": Hyperparameter(rate), "norm": fixed(0.0)}
        if not self._hidden:
            self.hyperparameters["diverse"] = fixed(torch.zeros(0))

    def fit(self, support: Examples, psi: Psi) -> Predictor:
        shapes = self._shapes(support.inputs.shape[2], support.outputs)
        sizes = [math.prod(shape) for shape in shapes.values()]
        loss_weights = support.mask * psi["weights"] / support.mask.sum(1, keepdim=True).clamp_min(1)
        norm = None if psi["norm"].is_cpu and not psi["norm"].any() else psi["norm"][:, None]
        diverse = "diverse" in psi and psi["diverse"].numel() > 0

        def head(flat: Tensor) -> Predictor:
            parts = flat.split(sizes, 1) if len(sizes) > 1 else (flat,)
            tensors = {name: t.unflatten(1, shapes[name]) for name, t in zip(shapes, parts, strict=True)}
            tensors["weight"] = tensors["weight"].mT
            if self._hidden:
                return Predictor(_mlp_forward, tensors)
            return linear(tensors["weight"], tensors.get("bias"))

        def objective(flat: Tensor) -> Tensor:
            predictor = head(flat)
            total = (losses(predictor(support.inputs), support) * loss_weights).sum()
            if norm is not None:
                total = total + (norm * flat.square()).sum()
            if diverse:
                total = total - reward(predictor.tensors["weight"], psi["diverse"]).sum()
            return total

        gradient: Callable[[Tensor], Tensor] = partial(gradient_of, objective, differentiable=True)
        if support.classes is None and not self._hidden:
            gradient = _least_squares_gradient(support, loss_weights, norm, self._bias)
            if diverse:
                gradient = _with_diverse_reward(gradient, psi["diverse"])
        start = torch.cat([self._initial(name, shapes, support) for name in shapes], 1)
        with torch.set_grad_enabled(torch.is_grad_enabled() and self._gradient == "unrolled"):
            flat = descend(gradient, start, psi["rate"][:, None], self._steps, self._optimizer)
        if self._gradient == "implicit":
            flat = as_stationary(objective, flat, self._damping)
        return head(flat)

    def _shapes(self, features: int, outputs: int) -> dict[str, tuple[int, ...]]:
        """Return the shape of each of the head's tensors for one task.

        The output dimension comes first, so that padding a task with extra classes does not change the random
        initial weights of its real classes.
        """
        shapes: dict[str, tuple[int, ...]] = {"weight": (outputs, features), "bias": (outputs,)}
        if self._hidden:
            shapes |= {"hidden_weight": (features, features), "hidden_bias": (features,)}
        return {name: shape for name, shape in shapes.items() if self._bias or "bias" not in name}

    def _initial(self, name: str, shapes: dict[str, tuple[int, ...]], support: Examples) -> Tensor:
        """Return one tensor's (B, size) flattened starting values: zeros, or uniform within ±1/√features."""
        size, x = math.prod(shapes[name]), support.inputs
        if self._start == "zero" and not name.startswith("hidden"):
            return x.new_zeros(len(x), size)
        draws = torch.from_numpy(uniform(support.keys.numpy(), name, size)).to(x.dtype).to(x.device)
        return draws.sub_(0.5).mul_(2 / math.sqrt(x.shape[2]))


def _least_squares_gradient(
    support: Examples, loss_weights: Tensor, norm: Tensor | None, bias: bool
) -> Callable[[Tensor], Tensor]:
    """Return the gradient function of a linear head's weighted squared error plus norm · ‖head‖².

    It is written by hand because autograd's overhead would take most of the time of a sine study.
    """
    x = torch.nn.functional.pad(support.inputs, (0, 1), value=1.0) if bias else support.inputs
    weighted = 2 * loss_weights[..., None] * x

    def gradient(head: Tensor) -> Tensor:
        errors = (x * head[:, None]).sum(2) - support.targets
        slope = (weighted * errors[..., None]).sum(1)
        return slope if norm is None else torch.addcmul(slope, norm, head, value=2)

    return gradient


def _with_diverse_reward(gradient: Callable[[Tensor], Tensor], setting: Tensor) -> Callable[[Tensor], Tensor]:
    """Return `gradient` minus the gradient of the Diverse regularizer's reward, which ignores the bias."""
    features = setting.shape[1] - 1

    def rewarded(head: Tensor) -> Tensor:
        slope = reward_gradient(head[:, :features], setting)
        return gradient(head) - torch.nn.functional.pad(slope, (0, head.shape[1] - features))

    return rewarded


def _mlp_forward(tensors: dict[str, Tensor], features: Tensor) -> Tensor:
    hidden = affine(features, tensors["hidden_weight"], tensors.get("hidden_bias"))
    return affine(torch.nn.functional.leaky_relu(hidden), tensors["weight"], tensors.get("bias"))
