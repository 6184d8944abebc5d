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
    """Adjusts the constant policy's hyperparameters for each task, with a permutation-invariant network.

    1. `probes` fits a few ridge regressions to the support, and computes statistics of how well each example
       is predicted from the *other* examples.
    2. `describe` embeds each example's statistics, and `summarise` maps their mean to a task summary.
    3. A linear head for each hyperparameter maps the summary to a number z, and the shared value changes by
       reach · tanh(z / reach). For a per-example hyperparameter, such as the example weights, `judge` first
       combines the summary with that example's embedding.

    The policy therefore ignores the order of examples and of classes, and takes any number of shots. The
    heads start at zero, where it equals the constant policy.

    Args:
        width: The width of the hidden layers.
        probes: The number of ridge fits, each with its own learned feature scales and penalty.
        learn: As for `Constant`.
        predict: The hyperparameters to adjust for each task. By default, all whose `reach` is above 0.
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
        example_statistics, task_statistics = self.probes(support)
        embeddings = self.describe(example_statistics) * support.mask[..., None]
        count = support.mask.sum(1, keepdim=True)
        summary = self.summarise(torch.cat([embeddings.sum(1) / count.clamp_min(1), task_statistics], 1))
        psi = self.shared(support)
        for (name, spec), head in zip(self.moved.items(), self.heads, strict=True):
            head_input = self._with_summary(embeddings, summary) if spec.per_example else summary
            change = spec.reach * torch.tanh(head(head_input) / spec.reach)
            psi[name] = spec.moved(psi[name], (change.flatten(1) * (count > 0)).view(psi[name].shape))
        return psi

    def _with_summary(self, embeddings: Tensor, summary: Tensor) -> Tensor:
        """Combine each example's embedding (B, N, width) with its task's summary (B, width)."""
        return self.judge(torch.cat([embeddings, summary[:, None].expand_as(embeddings)], 2))
