"""The scores of trials. Only their order within a task is trusted, and a failed trial is infinitely bad."""

from typing import ClassVar, Self, final

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.config import DataConfig
from taskwise.episodes.members import group_rows
from taskwise.errors import TaskwiseError, listing
from taskwise.likelihoods.number import Numeric, require_numbers

SIGNS = {"maximise": 1.0, "minimise": -1.0}
"""For each goal, the factor that makes a larger score a better one."""

LARGEST_SCORE = 1e12
"""A learner sees a diverged score as this, so that its square stays finite in float32."""


@final
class Ranks(Numeric, frozen=True):
    """Scores that each task has on a scale of its own, so that training sees their `normal_ranks`.

    A support's scores are scaled but not centred, which would round away those of a task on a tiny scale.
    They stay in float64, so that close ones keep their order.
    """

    is_comparable: ClassVar[bool] = False

    kind: str = "ranks"

    @classmethod
    def claims(cls, labels: np.ndarray, tasks: np.ndarray | None, config: DataConfig) -> bool:
        return config.goal is not None

    @classmethod
    def fit(cls, labels: np.ndarray, tasks: np.ndarray | None, seen: np.ndarray, config: DataConfig) -> Self:
        return cls(scale=typical_scores(labels, tasks)[1])

    def encode(self, labels: np.ndarray) -> np.ndarray:
        require_numbers(labels)
        return labels.astype(np.float64) / self.scale

    def fittable(self, targets: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """A failure ties with its task's worst score. A task that has nothing but failures is masked out."""
        real, targets = mask & targets.isfinite(), targets.clamp(-LARGEST_SCORE, LARGEST_SCORE).float()
        lowest = targets.where(real, torch.inf).amin(1, keepdim=True)
        highest = targets.where(real, -torch.inf).amax(1, keepdim=True)
        mask = mask & real.any(1, keepdim=True)
        return targets.clamp(lowest, highest).where(mask, 0), mask


def failed_score(goal: str) -> float:
    """Return the score of a trial that gave none, which is worse than any number."""
    return -SIGNS[goal] * np.inf


def normal_ranks(scores: Tensor, mask: Tensor | None = None) -> Tensor:
    """Return Φ⁻¹((rank − ½) / n) for each of a task's n scores. Ties share their middle rank.

    >>> normal_ranks(torch.tensor([[0.1, 1e9, 0.2]])).round(decimals=2)
    tensor([[-0.9700,  0.9700,  0.0000]])

    Args:
        scores: (..., N) the scores of each task.
        mask: (..., N) true where there is a score. Padding gets 0.
    """
    mask = torch.ones_like(scores, dtype=torch.bool) if mask is None else mask
    count, scores = mask.sum(-1, keepdim=True), scores.where(mask, torch.inf).contiguous()
    ordered = scores.sort(-1).values
    below, through = (torch.searchsorted(ordered, scores, right=right) for right in (False, True))
    shares = (below + through.minimum(count)).to(scores.dtype) / (2 * count)
    return torch.special.ndtri(shares.where(mask, 0.5).cpu()).to(scores.device)  # MPS has no ndtri


def typical_scores(scores: np.ndarray, tasks: np.ndarray | None) -> tuple[float, float]:
    """Return the medians, over tasks, of a task's median score and of its robust standard deviation."""
    if tasks is None or scores.dtype.kind not in "iuf":
        raise TaskwiseError(
            "A goal needs a table of trials: a column that names each row's task, and a target that holds "
            f"numbers. This target holds {listing(dict.fromkeys(scores[:100].tolist()), 3)}. "
            "Check --task and --target, or drop --goal."
        )
    finite = np.isfinite(scores)
    scores, (codes, names) = scores[finite].astype(float), pd.factorize(tasks[finite])
    varied = [values for rows in group_rows(codes, len(names)) if len(values := np.unique(scores[rows])) > 1]
    if not varied:
        raise TaskwiseError("No task has two different scores, so no trial beat another. Check --target.")
    quartiles = np.array([np.quantile(values, [0.25, 0.5, 0.75]) for values in varied])
    return float(np.median(quartiles[:, 1])), float(np.median(quartiles[:, 2] - quartiles[:, 0]) / 1.349)
