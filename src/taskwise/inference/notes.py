"""The summary that `adapt` gives of a support: its hyperparameters, doubtful examples and estimated score."""

from typing import Self

import pandas as pd
import torch
from pydantic import BaseModel

from taskwise.errors import counted, listing
from taskwise.evaluation.intervals import estimate, rooted, wilson
from taskwise.evaluation.result import shown
from taskwise.inference.heads import Choice
from taskwise.inference.left_out import left_out_errors
from taskwise.inference.support import Support
from taskwise.learners.hyperparameters import Psi
from taskwise.models.trained import Trained
from taskwise.uncertainty.calibration import Errors


class Notes(BaseModel, frozen=True):
    """What `adapt` prints about a support.

    Attributes:
        chosen: The value that the policy gave each hyperparameter, for each task. A vector is summarised by
            its root mean square.
        by_task: Whether those values depend on the task. They are printed only if they do.
        distrusted: The examples to which the policy gave under half of their task's median weight, each with
            its weight relative to that median.
        metric: What `leave_one_out` measures: `accuracy` or `rmse`.
        leave_one_out: The score of support examples that were each predicted from the others.
        interval: That score's 95% interval, which takes the examples to be independent.
        left_out: The number of examples behind that score.
        remarks: What was decided about the head, the classes' names and any unlabelled examples.
    """

    chosen: dict[str, list[float]] = {}
    by_task: bool = True
    distrusted: dict[str, float] = {}
    metric: str = "accuracy"
    leave_one_out: float | None = None
    left_out: int = 0
    interval: tuple[float, float] | None = None
    remarks: list[str] = []

    @classmethod
    @torch.no_grad()
    def of(cls, trained: Trained, support: Support, choice: Choice | None = None) -> Self:
        """Collect each task's hyperparameters, and score the support by leave-one-out."""
        summaries, relative_weights = [], torch.ones(len(support.codes))
        for batch in support.batches(trained):
            psi, mask = trained.method.hyperparameters(batch.examples), batch.examples.mask
            summaries.append(summarised(psi, len(mask)).set_axis(batch.tasks))
            if "weights" in psi:
                median = psi["weights"].masked_fill(~mask, torch.nan).nanmedian(1, keepdim=True).values
                relative_weights[batch.rows[mask.cpu()]] = (psi["weights"] / median)[mask].cpu()
        chosen = pd.concat(summaries).sort_index().iloc[: len(support.names) or 1]
        doubtful = relative_weights.argsort(stable=True)[: int((relative_weights < 0.5).sum())].tolist()
        errors = left_out_errors(trained, support) if choice is None else choice.variant.errors
        if errors.targets.is_floating_point():
            metric, score = "rmse", (errors.outputs[:, 0] - errors.targets).double().square().mean().sqrt()
        else:
            metric, score = "accuracy", (errors.outputs.argmax(1) == errors.targets).double().mean()
        return cls(
            chosen={str(name): [float(f"{v:.4g}") for v in values] for name, values in chosen.items()},
            distrusted={support.sources[row]: float(relative_weights[row]) for row in doubtful},
            by_task=trained.method.chooses_by_task,
            metric=metric,
            leave_one_out=float(score) if len(errors) else None,
            left_out=len(errors),
            interval=_interval(errors) if len(errors) > 1 else None,
            remarks=[] if choice is None else choice.remarks,
        )

    def __str__(self) -> str:
        lines = list(self.remarks)
        if self.chosen and self.by_task:
            ranges = (f"{name} {_range(values)}" for name, values in self.chosen.items())
            lines.append(f"The policy chose: {listing(ranges, 8)}.")
        if self.distrusted:
            named = (f"{name} (weight {weight:.2f})" for name, weight in self.distrusted.items())
            lines.append(f"It distrusts: {listing(named, 8)}.")
        if self.leave_one_out is None:
            return "\n".join([*lines, "There are too few examples for a leave-one-out estimate."])
        score = shown(self.metric, self.leave_one_out)
        if self.interval is not None:
            score += f" (95% interval {' to '.join(shown(self.metric, end) for end in self.interval)})"
        lines.append(f"Leave-one-out {self.metric}: {score} on {counted(self.left_out, 'support example')}.")
        return "\n".join(lines)


def summarised(psi: Psi, tasks: int) -> pd.DataFrame:
    """Return a table with a row of hyperparameters for each task. A vector becomes its root mean square."""
    per_task = {name: values for name, values in psi.items() if name != "weights"}
    sizes = {n: v if v.ndim == 1 else v.flatten(1).square().mean(1).sqrt() for n, v in per_task.items()}
    return pd.DataFrame({name: size.cpu().numpy() for name, size in sizes.items()}, range(tasks))


def _interval(errors: Errors) -> tuple[float, float]:
    """Return the 95% interval of the leave-one-out accuracy or RMSE."""
    if not errors.targets.is_floating_point():
        return wilson(int((errors.outputs.argmax(1) == errors.targets).sum()), len(errors))
    rmse = estimate(rooted((errors.outputs[:, 0] - errors.targets).double().square().numpy()))
    return max(rmse.mean - rmse.ci95, 0.0), rmse.mean + rmse.ci95


def _range(values: list[float]) -> str:
    return f"{values[0]:.3g}" if min(values) == max(values) else f"{min(values):.3g} to {max(values):.3g}"
