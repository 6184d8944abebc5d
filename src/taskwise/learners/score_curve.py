"""From normal ranks back to a task's own scores."""

import numpy as np
import torch
from scipy.special import ndtr
from torch import Tensor

KNOTS = np.linspace(-2.5, 2.5, 11)
"""The normal ranks at which a *profile*, which is a typical task's score at each rank, is tabulated."""

_SCALE_ERROR = 4.0  # of the logarithm of a task's scale, as measured by trials that span one normal rank


def score_curve(scores: Tensor, ranks: Tensor, mask: Tensor, level: float) -> dict[str, Tensor]:
    """The piecewise linear map from rank to score through each task's support.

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


def typical_profile(tasks: list[np.ndarray]) -> tuple[np.ndarray, float]:
    """Return the profile of these tasks' finite scores, and how widely their scales' logarithms vary."""
    curves = np.array([np.quantile(scores, ndtr(KNOTS)) - np.median(scores) for scores in tasks])
    scales = (curves[:, -3] - curves[:, 2]) / (KNOTS[-3] - KNOTS[2])
    if not (scales > 0).any():  # nearly all scores tie
        scales = np.array([scores.std() for scores in tasks])
    shapes, logarithms = curves[scales > 0] / scales[scales > 0, None], np.log(scales[scales > 0])
    typical = np.median(logarithms)
    variety = 1.48 * np.median(abs(logarithms - typical)) + 0.1  # a robust standard deviation, above 0
    return np.exp(typical) * (np.median(shapes, 0) + 0.02 * KNOTS), float(variety)  # it rises despite ties


def profile_tails(curve: dict[str, Tensor], profile: Tensor, variety: float) -> dict[str, Tensor]:
    """Scale the profile to each task, for the ranks beyond its support's.

    A search's trials are mostly good ones, so their range says little about the task's. The scale that they
    imply is therefore drawn towards the past tasks', though not by more than twice its own error.

    Args:
        curve: The `score_curve`, with the `stretch` and the `shift` that make a rank among the support a
            rank among all of the task's rows.
        profile: The scores at the `KNOTS`.
        variety: As `typical_profile` gives it.
    """
    tails = {"profile": profile.diff().expand(len(curve["ends"]), -1) / (KNOTS[1] - KNOTS[0])}
    span = curve["stretch"][:, None] * curve["ends"].diff(dim=1)
    varies = span > 0
    own, typical = (
        f(curve["ends"], curve | tails).diff(dim=1).where(varies, 1) for f in (_between, _on_profile)
    )
    logarithm, error = (own / typical).clamp_min(1e-30).log(), _SCALE_ERROR / span.where(varies, 1)
    pull = (logarithm * error.square() / (error.square() + variety**2)).clamp(-2 * error, 2 * error)
    return {"profile": tails["profile"] * (logarithm - pull).exp()}


def along_straight_tails(ranks: Tensor, spreads: Tensor, curve: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
    """Return the median scores that (B, Q) normal ranks with these spreads stand for, and their spreads."""
    (lowest, highest), (below, above) = curve["ends"].split(1, 1), curve["tails"].split(1, 1)
    low, median, high = (
        _between(each, curve) + below * (each - lowest).clamp_max(0) + above * (each - highest).clamp_min(0)
        for each in (ranks - spreads, ranks, ranks + spreads)
    )
    return median, (high - low) / 2


def along_profile(ranks: Tensor, spreads: Tensor, curve: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
    """As `along_straight_tails`, with `profile_tails`. What is extrapolated may be off by its own size."""
    lowest, highest = _on_profile(curve["ends"], curve).split(1, 1)
    sides = (ranks - spreads, ranks, ranks + spreads)
    levels = [_on_profile(each, curve) for each in sides]
    beyond = [(level - lowest).clamp_max(0) + (level - highest).clamp_min(0) for level in levels]
    low, median, high = (_between(each, curve) + more for each, more in zip(sides, beyond, strict=True))
    spread = (((high - low) / 2).square() + beyond[0].square() + beyond[2].square()).sqrt()
    return median, spread


def _between(ranks: Tensor, curve: dict[str, Tensor]) -> Tensor:
    """The scores that (B, Q) ranks stand for, up to the ends of each task's support."""
    starts, stops = curve["starts"][:, None], curve["stops"][:, None]
    climbed = ranks[..., None].maximum(starts).minimum(stops) - starts.clamp_min(0).minimum(stops)
    return curve["middle"] + (climbed @ curve["slopes"][..., None])[..., 0]


def _on_profile(ranks: Tensor, curve: dict[str, Tensor]) -> Tensor:
    """The profile at (B, Q) ranks among the support. It goes on straight past its first and last knots."""
    starts, stops = ranks.new_tensor([-1e9, *KNOTS[1:-1]]), ranks.new_tensor([*KNOTS[1:-1], 1e9])
    among_all = curve["stretch"][:, None] * ranks - curve["shift"]
    climbed = among_all[..., None].maximum(starts).minimum(stops) - starts.clamp_min(0).minimum(stops)
    return (climbed @ curve["profile"][..., None])[..., 0]
