"""From normal ranks back to a task's own scores."""

import torch
from torch import Tensor


def score_curve(scores: Tensor, ranks: Tensor, mask: Tensor, level: float) -> dict[str, Tensor]:
    """The piecewise linear map from rank to score through each task's support, as `as_scores` reads it.

    It is stored as the score at rank 0 and each segment's slope. Summing outwards from there keeps the
    rounding error of a huge score, such as a diverged trial's, out of the others. Beyond either end the line
    continues at the mean slope of that half, or at a slope of 1 if all scores are equal.

    Args:
        scores: (B, N) the support's scores, and `ranks` their normal ranks.
        mask: (B, N) true where there is a score.
        level: The score of rank 0 for a task that has no support.
    """
    last = (mask.sum(1, keepdim=True) - 1).clamp_min(0)
    places = torch.arange(mask.shape[1] + 1, device=mask.device).minimum(last)  # padding repeats the last
    order = scores.where(mask, torch.inf).argsort(1).gather(1, places)
    scores, ranks = scores.where(mask, level).gather(1, order), ranks.gather(1, order)
    widths = ranks.diff(dim=1)
    slopes = scores.diff(dim=1) / widths.where(widths > 0, 1)
    step = ((ranks <= 0).sum(1, keepdim=True) - 1).clamp(0, mask.shape[1] - 1)
    middle = scores.gather(1, step) - ranks.gather(1, step) * slopes.gather(1, step)
    ends, varies = ranks[:, [0, -1]], ranks[:, -1:] > 0
    tails = ((scores[:, [0, -1]] - middle) / ends.where(varies, 1)).where(varies, 1)
    return {
        "middle": middle,
        "starts": ranks[:, :-1],
        "stops": ranks[:, 1:],
        "slopes": slopes,
        "ends": ends,
        "tails": tails,
    }


def as_scores(ranks: Tensor, curve: dict[str, Tensor]) -> Tensor:
    """The scores that (B, Q) ranks stand for, on each task's `score_curve`."""
    starts, stops = curve["starts"][:, None], curve["stops"][:, None]
    climbed = ranks[..., None].maximum(starts).minimum(stops) - starts.clamp_min(0).minimum(stops)
    (lowest, highest), (below, above) = curve["ends"].split(1, 1), curve["tails"].split(1, 1)
    beyond = below * (ranks - lowest).clamp_max(0) + above * (ranks - highest).clamp_min(0)
    return curve["middle"] + (climbed @ curve["slopes"][..., None])[..., 0] + beyond
