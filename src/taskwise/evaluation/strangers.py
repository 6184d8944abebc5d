"""Scoring abstention, the answer "none of these".

A *stranger* is an input of a class that the support lacks. Two shares are measured: `strangers_caught`, the
strangers on which the model abstains, and `abstained`, the members of the support's classes on which it
wrongly does.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from taskwise.compute.randomness import generator
from taskwise.config import EpisodeConfig
from taskwise.data.pool import Pool
from taskwise.episodes import Episodes, Examples
from taskwise.evaluation.episodes import Scorer
from taskwise.likelihoods.distribution import LEVEL
from taskwise.uncertainty.calibration import Calibration
from taskwise.uncertainty.novelty import CONTRAST, held_out_strangeness, strangeness

_EPISODES, _STRANGERS = 300, 300  # the most episodes to score, and the most strangers to try in each


def abstention(
    scorer: Scorer, calibration: Calibration | None, shape: EpisodeConfig, count: int, seed: int
) -> dict[str, float]:
    """Measure both shares on episodes of the scorer's classes. A share that cannot be measured is omitted.

    If every episode would hold every class, each one hides a class, whose examples are then the strangers.

    Args:
        scorer: The metalearner and the encoded classes.
        calibration: Gives the threshold of strangeness. Without it each support sets its own, as in `adapt`.
        shape: The ways, shots and queries of an episode.
        count: How many episodes the evaluation has.
        seed: The evaluation's seed.
    """
    pool, device = scorer.pool, scorer.method.device
    has_threshold = calibration is not None or shape.shots >= 2
    if not (has_threshold and isinstance(pool, Pool) and pool.rows.targets is None):
        return {}
    class_of = torch.zeros(len(pool.rows), dtype=torch.long)
    for number, rows in enumerate(pool.members.values()):
        class_of[rows] = number
    candidates = torch.from_numpy(generator(seed, "strangers").permutation(pool.used)[:_STRANGERS])
    others, contrast = (
        pool.load(candidates, device),
        CONTRAST if calibration is None else calibration.contrast,
    )
    abstains: dict[str, list[Tensor]] = {"abstained": [], "strangers_caught": []}
    for episodes in scorer.batches(scorer.episodes(shape, seed, "test"), min(count, _EPISODES)):
        if 2 < len(pool.members) <= shape.ways:
            episodes = Episodes(_without_class(episodes.support, 0), _without_class(episodes.query, 0))
        features = scorer.features(episodes)
        thresholds, centres = _thresholds(features.support, calibration), features.support.class_centres()
        strange = strangeness(centres, features.query.inputs, contrast).cpu() > thresholds
        abstains["abstained"].append(strange[episodes.query.mask])
        present = class_of[episodes.support.inputs].where(episodes.support.mask, -1)
        is_stranger = (class_of[candidates][:, None] != present[:, None]).all(2)
        for task, task_centres in enumerate(centres):
            distances = strangeness(task_centres[None], others[None], contrast)[0].cpu()
            abstains["strangers_caught"].append((distances > thresholds[task])[is_stranger[task]])
    joined = {name: torch.cat(parts) for name, parts in abstains.items()}
    return {name: float(values.double().mean()) for name, values in joined.items() if len(values)}


def abstention_in(examples: Examples, calibration: Calibration | None) -> dict[str, float]:
    """Measure both shares on one task that is too small for episodes, by hiding each class in turn."""
    if examples.outputs < 3:
        return {}
    contrast, caught, turned_away = CONTRAST if calibration is None else calibration.contrast, [], []
    for hidden in range(examples.outputs):
        rest = _without_class(examples, hidden)
        threshold = _thresholds(rest, calibration)
        distances = strangeness(rest.class_centres(), examples.inputs, contrast).cpu()
        caught.append((distances > threshold)[~rest.mask.cpu()])
        turned_away.append((held_out_strangeness(rest, contrast).cpu() > threshold)[rest.mask.cpu()])
    shares = {"abstained": turned_away, "strangers_caught": caught}
    return {name: float(torch.cat(abstains).double().mean()) for name, abstains in shares.items()}


def _without_class(examples: Examples, hidden: int) -> Examples:
    assert examples.classes is not None
    classes = examples.classes.clone()
    classes[:, hidden] = False
    return replace(examples, mask=examples.mask & (examples.targets != hidden), classes=classes)


def _thresholds(support: Examples, calibration: Calibration | None) -> Tensor:
    """Return the (B, 1) strangeness above which each task abstains, at the default coverage level."""
    assert support.classes is not None
    if calibration is not None:
        ways = support.classes.sum(1).cpu()
        doubt = calibration.doubt(calibration.nearest(support.mask.sum(1).cpu() // ways, ways))
        return doubt.percentile(doubt.distances, LEVEL)[:, None]
    distances = held_out_strangeness(support).masked_fill(~support.mask, torch.nan).cpu().numpy()
    return torch.from_numpy(np.nanquantile(distances, LEVEL, axis=1, method="weibull", keepdims=True))
