"""The scores of trials. Only their order within a task is trusted, and a failure is infinitely bad."""

import numpy as np
import torch
from torch import Tensor

from taskwise.data.collection import Collection
from taskwise.errors import TaskwiseError, listing

SIGNS = {"maximise": 1.0, "minimise": -1.0}
"""For each goal, the factor that makes a larger score a better one."""


def failed_score(goal: str) -> float:
    """The score of a trial that gave none: worse than any number."""
    return -SIGNS[goal] * np.inf


def normal_ranks(scores: Tensor, mask: Tensor | None = None) -> Tensor:
    """Each score's place in its task, as a quantile of the standard normal. Ties share their middle place.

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
    return torch.special.ndtri(shares.where(mask, 0.5))


def without_failures(scores: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """(B, N) scores in which a failure ties with its task's worst result, and their mask.

    A task that has nothing but failures is masked out.
    """
    real = mask & scores.isfinite()
    lowest = scores.where(real, torch.inf).amin(1, keepdim=True)
    highest = scores.where(real, -torch.inf).amax(1, keepdim=True)
    mask = mask & real.any(1, keepdim=True)
    return scores.clamp(lowest, highest).where(mask, 0), mask


def typical_scores(data: Collection) -> tuple[float, float]:
    """The median score of the median task, and the median deviation of scores within a task."""
    if data.tasks is None or data.labels.dtype.kind not in "iuf":
        raise TaskwiseError(
            "A goal needs a table of trials: a column that names each row's task, and a target that holds "
            f"numbers. This target holds {listing(dict.fromkeys(data.labels[:100].tolist()), 3)}. "
            "Check --task and --target, or drop --goal."
        )
    tasks = [data.labels[rows][np.isfinite(data.labels[rows])].astype(float) for rows in data.units.values()]
    varied = [np.unique(scores) for scores in tasks if len(scores) and np.ptp(scores)]
    if not varied:
        raise TaskwiseError("No task has two different scores, so no trial beat another. Check --target.")
    quartiles = np.array([np.quantile(scores, [0.25, 0.5, 0.75]) for scores in varied])
    return float(np.median(quartiles[:, 1])), float(np.median(quartiles[:, 2] - quartiles[:, 0]) / 1.349)


def successes(members: dict[str, np.ndarray], scores: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """What errors and intervals are measured on: each task's rows that have a score, and the scores.

    A task with fewer than two cannot fill an episode, and goes. Diverged scores are capped, so that their
    squares stay finite.
    """
    scored = {name: rows[np.isfinite(scores[rows])] for name, rows in members.items()}
    return {name: rows for name, rows in scored.items() if len(rows) > 1}, scores.clip(-1e12, 1e12)
