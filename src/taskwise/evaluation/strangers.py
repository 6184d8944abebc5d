"""How well "none of these" works: the strangers that it catches, and the members that it turns away."""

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

_EPISODES, _STRANGERS = 300, 300  # the most that are scored, and the examples that are tried in each


def abstention(
    scorer: Scorer, calibration: Calibration | None, shape: EpisodeConfig, count: int, seed: int
) -> dict[str, float]:
    """The shares `abstained` of an episode's own queries, and `strangers_caught` of other classes' examples.

    Where every class is in every episode, each episode hides one. A share that cannot be measured is missing.

    Args:
        scorer: The metalearner and the encoded classes.
        calibration: What sets the limit. Without it each support sets its own, as it does in `adapt`.
        shape: The shape of an episode.
        count: How many episodes the evaluation has.
        seed: The evaluation's seed.
    """
    pool, device = scorer.pool, scorer.method.device
    if (
        not isinstance(pool, Pool)
        or pool.rows.targets is not None
        or (calibration is None and shape.shots < 2)
    ):
        return {}
    class_of = torch.zeros(len(pool.rows), dtype=torch.long)
    for number, rows in enumerate(pool.members.values()):
        class_of[rows] = number
    tried = torch.from_numpy(generator(seed, "strangers").permutation(pool.used)[:_STRANGERS])
    others, contrast = pool.load(tried, device), CONTRAST if calibration is None else calibration.contrast
    verdicts: dict[str, list[Tensor]] = {"abstained": [], "strangers_caught": []}
    for episodes in scorer.batches(scorer.episodes(shape, seed, "test"), min(count, _EPISODES)):
        if 2 < len(pool.members) <= shape.ways:
            episodes = Episodes(_without_class(episodes.support, 0), _without_class(episodes.query, 0))
        features = scorer.features(episodes)
        limits, centres = _limits(features.support, calibration), features.support.class_centres()
        strange = strangeness(centres, features.query.inputs, contrast).cpu() > limits
        verdicts["abstained"].append(strange[episodes.query.mask])
        present = class_of[episodes.support.inputs].where(episodes.support.mask, -1)
        is_stranger = (class_of[tried][:, None] != present[:, None]).all(2)
        for task, task_centres in enumerate(centres):
            distances = strangeness(task_centres[None], others[None], contrast)[0].cpu()
            verdicts["strangers_caught"].append((distances > limits[task])[is_stranger[task]])
    joined = {name: torch.cat(parts) for name, parts in verdicts.items()}
    return {name: float(values.double().mean()) for name, values in joined.items() if len(values)}


def abstention_in(examples: Examples, calibration: Calibration | None) -> dict[str, float]:
    """As `abstention`, for a task too small for episodes. Each class is the stranger in turn."""
    if examples.outputs < 3:
        return {}
    contrast, caught, turned_away = CONTRAST if calibration is None else calibration.contrast, [], []
    for hidden in range(examples.outputs):
        rest = _without_class(examples, hidden)
        limit = _limits(rest, calibration)
        caught.append(
            (strangeness(rest.class_centres(), examples.inputs, contrast).cpu() > limit)[~rest.mask.cpu()]
        )
        turned_away.append((held_out_strangeness(rest, contrast).cpu() > limit)[rest.mask.cpu()])
    shares = {"abstained": turned_away, "strangers_caught": caught}
    return {name: float(torch.cat(verdicts).double().mean()) for name, verdicts in shares.items()}


def _without_class(examples: Examples, hidden: int) -> Examples:
    assert examples.classes is not None
    classes = examples.classes.clone()
    classes[:, hidden] = False
    return replace(examples, mask=examples.mask & (examples.targets != hidden), classes=classes)


def _limits(support: Examples, calibration: Calibration | None) -> Tensor:
    """The (B, 1) strangeness beyond which each task abstains."""
    assert support.classes is not None
    if calibration is not None:
        ways = support.classes.sum(1).cpu()
        doubt = calibration.doubt(calibration.nearest(support.mask.sum(1).cpu() // ways, ways))
        return doubt.percentile(doubt.distances, LEVEL)[:, None]
    distances = held_out_strangeness(support).masked_fill(~support.mask, torch.nan).cpu().numpy()
    return torch.from_numpy(np.nanquantile(distances, LEVEL, axis=1, method="weibull", keepdims=True))
