"""The loss of an episode under supports of every size at once."""

import torch
from torch import Tensor

from taskwise.config import Config
from taskwise.episodes import Episodes
from taskwise.errors import TaskwiseError
from taskwise.learners.nested import NestedLearner, support_sizes
from taskwise.learners.prediction import spread_score
from taskwise.metalearner import MetaLearner
import os


def require_nested(meta: MetaLearner, config: Config) -> None:
    """Refuse `training.nested` where it cannot be honoured."""
    able = isinstance(meta.learner, NestedLearner) and meta.has_closed_form and config.strategy == "sq"
    if config.training.nested and not able:
        raise TaskwiseError(
            "training.nested needs --learner gp, --policy constant and --strategy sq. "
            "Choose those, or pass --set training.nested=false."
        )


def nested_losses(meta: MetaLearner, episodes: Episodes) -> Tensor:
    """(B,): the mean score over several beginnings of the support, each asked about all the other examples."""
    assert isinstance(meta.learner, NestedLearner)
    examples, sizes = episodes.joined(), support_sizes(episodes.support.mask.shape[1])
    places = torch.arange(examples.mask.shape[1], device=examples.mask.device)
    given = places[:, None] < places.new_tensor(sizes)
    prediction = meta.learner.nested(examples, meta.policy(examples), given)
    assert prediction.spread is not None
    e2=(prediction.mean[..., 0] - examples.targets[..., None]).square()
    scores = spread_score(e2, prediction.spread)
    if os.environ.get("NLL"): scores = e2/prediction.spread**2/2+prediction.spread.log()
    asked = examples.mask[..., None] & ~given
    return (scores.where(asked, 0).sum(1) / asked.sum(1).clamp_min(1)).mean(1)
