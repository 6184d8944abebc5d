"""Hyperparameters that depend on the task: Shu's h(D; θ)."""

from typing import final

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from taskwise.episodes import Examples
from taskwise.learners import Problem
from taskwise.learners.hyperparameters import Hyperparameter, Psi
from taskwise.policies.base import Policy
from taskwise.policies.constant import Constant
from taskwise.policies.probes import Probes


def _perceptron(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU())


@final
class Conditional(Policy):
    """The constant policy, moved for each task by a set network that reads a few trial fits.

    Each support example is described by how well ridge fits to the *other* examples predict it. The mean
    of those descriptions summarises the task. The summary moves each hyperparameter, by at most its
    declared reach; a per-example one also sees its example's description. So the policy ignores the
    order of examples and of classes, and takes any number of shots. Its last layers start at zero, where
    it equals the constant policy.

    Args:
        width: The width of the hidden layers.
        probes: How many trial fits, each with its own learned feature scales and penalty.
        learn: As for `Constant`.
        predict: The names to set for each task. By default, all with a reach.
    """

    def __init__(
        self,
        declared: dict[str, Hyperparameter],
        problem: Problem,
        width: PositiveInt = 64,
        probes: PositiveInt = 4,
        learn: list[str] | None = None,
        predict: list[str] | None = None,
    ) -> None:
        super().__init__()
        self.shared = Constant(declared, problem, learn)
        self.moved = {
            name: spec
            for name, spec in declared.items()
            if spec.reach and (predict is None or name.split(".")[0] in predict)
        }
        self.probes = Probes(problem, probes)
        self.describe = _perceptron(self.probes.example_width, width)
        self.summarise = _perceptron(width + self.probes.task_width, width)
        self.judge = _perceptron(2 * width, width)
        self.heads = nn.ModuleList(nn.Linear(width, spec.initial().numel()) for spec in self.moved.values())
        for parameter in self.heads.parameters():
            nn.init.zeros_(parameter)

    def forward(self, support: Examples) -> Psi:
        of_examples, of_task = self.probes(support)
        described = self.describe(of_examples) * support.mask[..., None]
        count = support.mask.sum(1, keepdim=True)
        summary = self.summarise(torch.cat([described.sum(1) / count.clamp_min(1), of_task], 1))
        psi = self.shared(support)
        for (name, spec), head in zip(self.moved.items(), self.heads, strict=True):
            seen = self._judged(described, summary) if spec.per_example else summary
            change = spec.reach * torch.tanh(head(seen) / spec.reach)
            psi[name] = spec.moved(psi[name], (change.flatten(1) * (count > 0)).view(psi[name].shape))
        return psi

    def _judged(self, described: Tensor, summary: Tensor) -> Tensor:
        return self.judge(torch.cat([described, summary[:, None].expand_as(described)], 2))
