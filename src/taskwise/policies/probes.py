"""The conditional policy's inputs: statistics of a few trial ridge fits to a task's support."""

from typing import final

import torch
from torch import Tensor, nn

from taskwise.episodes import Examples
from taskwise.learners import Problem
from taskwise.solvers.ridge import held_out_residuals, solve_ridge


@final
class Probes(nn.Module):
    """Fits P ridge regressions (the *probes*), each with its own learned feature scales and penalty.

    Their leave-one-out errors show what kind of task this is, and which labels are likely to be wrong.
    """

    def __init__(self, problem: Problem, count: int) -> None:
        super().__init__()
        self.example_width = 4 * count + 1 if problem.classification else 2 * count + 2
        self.task_width = count + 1 + problem.features * (not problem.classification)
        self.log_scales = nn.Parameter(0.3 * torch.randn(count, problem.features))
        self.log_penalties = nn.Parameter(torch.linspace(-4.0, 0.0, count))

    def forward(self, support: Examples) -> tuple[Tensor, Tensor]:
        """Return statistics of each example (B, N, example_width) and of each task (B, task_width).

        A task's statistics are each probe's log root-mean-square error and the log of the support's size.
        Regression adds the relative size of each feature's slope in a plain ridge fit. An example's
        statistics are, in regression, its residuals and its target on compressed scales. For classes, see
        `_class_statistics`.
        """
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
        squared_errors = residuals.square().sum(3) * support.mask[..., None]
        count = support.mask.sum(1, keepdim=True).to(x.dtype)
        log_rmse = (squared_errors.sum(1) / count.clamp_min(1) + 1e-3).log() / 2
        task_statistics = torch.cat([log_rmse, count.log1p()], 1)
        if support.classes is None:
            penalty = self.log_penalties[0].exp().expand(tasks)
            slopes = solve_ridge(x, y, support.mask.to(x.dtype), penalty)[..., 0]
            rms_slope = (slopes.square().mean(1, keepdim=True) + 1e-8).sqrt()
            task_statistics = torch.cat([task_statistics, (slopes / rms_slope).abs()], 1)
            parts = [residuals[..., 0].asinh(), (squared_errors + 1e-3).log() / 2, y.asinh(), y.abs().asinh()]
        else:
            parts = _class_statistics(y[:, :, None] - residuals, y * support.mask[..., None], support.classes)
        return torch.cat(parts, 2), task_statistics


def _class_statistics(scores: Tensor, labels: Tensor, classes: Tensor) -> list[Tensor]:
    """Return each example's statistics in classification, from its leave-one-out `scores` (B, N, P, K).

    For each probe they are the score of the example's own class, the best other class's score, the margin
    between them, and the own score minus its mean over the class. One more is the log of the class's size.
    None depends on the order of the classes. The factors 4 and 8 only scale the inputs of the network.
    """
    own = (scores * labels[:, :, None]).sum(3)
    rivals = classes[:, None, None] & (labels[:, :, None] == 0)
    rival = scores.masked_fill(~rivals, -1.0).amax(3)
    class_sizes = (labels @ labels.sum(1)[..., None]).clamp_min(1)
    class_mean = labels @ (labels.mT @ own) / class_sizes
    return [4 * own, 4 * rival, 8 * (own - rival), 8 * (own - class_mean), class_sizes.log()]
