"""What the conditional policy knows about a task: the leave-one-out results of a few trial fits."""

from typing import final

import torch
from torch import Tensor, nn

from taskwise.episodes import Examples
from taskwise.learners import Problem
from taskwise.solvers.ridge import held_out_residuals, solve_ridge


@final
class Probes(nn.Module):
    """P ridge fits with learned feature scales. Their errors tell kinds of task, and bad labels, apart."""

    def __init__(self, problem: Problem, count: int) -> None:
        super().__init__()
        self.example_width = 4 * count + 1 if problem.classification else 2 * count + 2
        self.task_width = count + 1 + problem.features * (not problem.classification)
        self.log_scales = nn.Parameter(0.3 * torch.randn(count, problem.features))
        self.log_penalties = nn.Parameter(torch.linspace(-4.0, 0.0, count))

    def forward(self, support: Examples) -> tuple[Tensor, Tensor]:
        """Descriptions of each example (B, N, example_width) and of each task (B, task_width)."""
        tasks, probes = len(support), len(self.log_penalties)
        x = support.inputs.flatten(2)
        if x.shape[2] != self.log_scales.shape[1]:  # MAML's raw inputs: pool them to the features' width
            x = nn.functional.adaptive_avg_pool1d(x, self.log_scales.shape[1])
        x = x / (support.mean(x.square().sum(2)) + 1e-8).sqrt()[:, None, None]
        y = support.dense_targets()

        def repeated(tensor: Tensor) -> Tensor:
            return tensor.repeat_interleave(probes, 0)

        residuals = held_out_residuals(
            (x[:, None] * self.log_scales.exp()[:, None]).flatten(0, 1),
            repeated(y),
            repeated(support.mask.to(x.dtype)),
            self.log_penalties.exp().repeat(tasks),
        )
        residuals = residuals.unflatten(0, (tasks, probes)).transpose(1, 2)  # (B, N, P, outputs)
        squares = residuals.square().sum(3) * support.mask[..., None]
        count = support.mask.sum(1, keepdim=True).to(x.dtype)
        of_task = torch.cat([(squares.sum(1) / count.clamp_min(1) + 1e-3).log() / 2, count.log1p()], 1)
        if support.classes is None:
            penalty = self.log_penalties[0].exp().expand(tasks)
            slopes = solve_ridge(x, y, support.mask.to(x.dtype), penalty)[..., 0]
            typical = (slopes.square().mean(1, keepdim=True) + 1e-8).sqrt()
            of_task = torch.cat([of_task, (slopes / typical).abs()], 1)
            parts = [residuals[..., 0].asinh(), (squares + 1e-3).log() / 2, y.asinh(), y.abs().asinh()]
        else:
            parts = _class_descriptions(
                y[:, :, None] - residuals, y * support.mask[..., None], support.classes
            )
        return torch.cat(parts, 2), of_task


def _class_descriptions(scores: Tensor, labels: Tensor, classes: Tensor) -> list[Tensor]:
    """Only an example's own class and its best rival are told apart, so the classes' order cannot matter."""
    true = (scores * labels[:, :, None]).sum(3)
    rivals = classes[:, None, None] & (labels[:, :, None] == 0)
    rival = scores.masked_fill(~rivals, -1.0).amax(3)
    sizes = (labels @ labels.sum(1)[..., None]).clamp_min(1)
    classmates = labels @ (labels.mT @ true) / sizes
    return [4 * true, 4 * rival, 8 * (true - rival), 8 * (true - classmates), sizes.log()]
