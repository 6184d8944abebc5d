"""The outer update: sum the gradients over ranks, clip them, set the learning rate, and take a step."""

import math
from collections.abc import Iterable, Mapping
from typing import final

import torch
from torch import Tensor

from taskwise.config import TrainingConfig
from taskwise.training.muon import Muon
from taskwise.training.ranks import ALONE, Ranks

_WARM_UP = 0.05  # the fraction of a decaying schedule over which the rate first rises linearly


def rate_factor(config: TrainingConfig, position: float) -> float:
    """Return the factor on the peak learning rate after `position` of the schedule's steps.

    It is the factor of the last milestone passed, times the warm-up and the linear or cosine decay unless the
    schedule is constant. `position` can be fractional, because timed training follows the clock.
    """
    done = position / max(config.steps, 1)
    factor = next((factor for share, factor in sorted(config.milestones, reverse=True) if done >= share), 1.0)
    if config.schedule == "constant":
        return factor
    decay = 1 - done if config.schedule == "linear" else (1 + math.cos(math.pi * done)) / 2
    return factor * min(1.0, (position + 1) / max(_WARM_UP * config.steps, 1)) * decay


@final
class Optimiser:
    """Updates the `body` weights at the configured learning rate, and `head` at `head_rate` times that.

    Args:
        ranks: The processes whose gradients are summed before each step.
        runs: R, if this trains a stack of R runs, so that every weight has a leading run dimension. Each
            run's gradient is then clipped by its own norm.
    """

    def __init__(
        self,
        body: Iterable[Tensor],
        head: Iterable[Tensor],
        config: TrainingConfig,
        ranks: Ranks = ALONE,
        runs: int | None = None,
    ) -> None:
        self._config, self._ranks, self._runs = config, ranks, runs
        groups: dict[tuple[bool, bool], list[Tensor]] = {}
        for in_body, weights in ((True, body), (False, head)):
            for weight in weights:
                if weight.requires_grad:
                    groups.setdefault((in_body, weight.ndim > 1 + bool(runs)), []).append(weight)
        self.weights = [weight for weights in groups.values() for weight in weights]
        self._optimisers = _optimisers(groups, config)

    def step(self, position: float) -> None:
        """Apply the gradients at the learning rate of this position in the schedule, and clear them."""
        if self._ranks.count > 1:
            self._sum_over_ranks()
        if self._config.clip:
            self._clip(self._config.clip)
        factor = rate_factor(self._config, position)
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * factor
            optimiser.step()
        for weight in self.weights:
            weight.grad = None

    def _sum_over_ranks(self) -> None:
        """Sum the gradients over ranks. A rank that lacks a gradient that another has contributes zeros."""
        used = self._ranks.any(*(weight.grad is not None for weight in self.weights))
        for weight, used_on_any_rank in zip(self.weights, used, strict=True):
            if used_on_any_rank and weight.grad is None:
                weight.grad = torch.zeros_like(weight)
        self._ranks.sum([weight.grad for weight in self.weights if weight.grad is not None])

    def _clip(self, max_norm: float) -> None:
        gradients = [weight.grad for weight in self.weights if weight.grad is not None]
        if gradients:
            squares = torch.stack([g.reshape(self._runs or 1, -1).square().sum(1) for g in gradients])
            scale = (max_norm / squares.sum(0).sqrt()).clamp_max(1)
            for gradient in gradients:
                gradient.mul_(scale.view(-1, *[1] * (gradient.ndim - 1)) if self._runs else scale[0])

    def state_dict(self) -> dict[str, Tensor]:
        """Return the optimisers' state, keyed by each weight's index and the name of the moment."""
        return {
            f"{index}.{name}": value
            for optimiser in self._optimisers
            for index, weight in enumerate(self.weights)
            for name, value in optimiser.state.get(weight, {}).items()
        }

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Restore the state that `state_dict` returned."""
        owners = {
            weight: optimiser
            for optimiser in self._optimisers
            for group in optimiser.param_groups
            for weight in group["params"]
        }
        for key, value in state.items():
            index, name = key.split(".")
            weight = self.weights[int(index)]
            like = value if name == "step" else weight  # fused kernels need the weight's memory layout
            owners[weight].state[weight][name] = torch.empty_like(like, device=weight.device).copy_(value)


def _optimisers(groups: dict[tuple[bool, bool], list[Tensor]], config: TrainingConfig) -> list:
    """Build the PyTorch optimisers for `groups`, whose keys are (is in the body, is a matrix).

    `adamw` decays only matrices. `muon` updates and decays the body's matrices, and leaves the other weights
    to Adam at a sixth of the rate, without decay. `sgd` has Nesterov momentum, `momentum` has classical
    momentum, and `plain` has none.
    """
    name, for_muon, others = config.optimizer, [], []
    for (in_body, matrix), weights in groups.items():
        peak = config.rate * (1 if in_body else config.head_rate)
        decay = config.weight_decay * (matrix or name not in ("adamw", "muon"))
        if name == "muon" and in_body and matrix:
            for_muon.append({"params": weights, "peak": peak})
        elif name == "muon":
            others.append({"params": weights, "peak": peak / 6, "weight_decay": 0.0})
        else:
            others.append({"params": weights, "peak": peak, "weight_decay": decay})
    optimisers: list = [Muon(for_muon, config.rate, config.weight_decay)] if for_muon else []
    if others and name in ("sgd", "momentum", "plain"):
        momentum = 0.0 if name == "plain" else 0.9
        optimisers.append(torch.optim.SGD(others, momentum=momentum, nesterov=name == "sgd"))
    elif others:
        kind = torch.optim.AdamW if name == "adamw" else torch.optim.Adam
        optimisers.append(kind(others, amsgrad=name == "amsgrad", fused=True))
    return optimisers
