"""The loss of an episode under supports of every size at once."""

from typing import final

import torch
from torch import Tensor, nn

from taskwise.config import Config
from taskwise.episodes import Episodes
from taskwise.errors import TaskwiseError
from taskwise.learners.nested import NestedLearner, support_sizes
from taskwise.learners.prediction import spread_score
from taskwise.models.metalearner import MetaLearner


@final
class NestedLoss(nn.Module):
    """Scores several beginnings of each support, each on all of the episode's other examples.

    Errors without a support can be fifty times those with one, and would then rule a plain sum. So each
    size's score is divided by a learned unit whose logarithm is added. The best unit is the mean score, which
    makes the loss the logarithm of that mean: a like relative gain counts the same at every size.

    Args:
        meta: The metalearner that is trained, whose learner must be able to do this.
        config: The run's settings.
    """

    def __init__(self, meta: MetaLearner, config: Config) -> None:
        super().__init__()
        if not (isinstance(meta.learner, NestedLearner) and meta.has_closed_form and config.strategy == "sq"):
            raise TaskwiseError(
                "training.nested needs --learner gp, --policy constant and --strategy sq. "
                "Choose those, or pass --set training.nested=false."
            )
        self._sizes = support_sizes(config.episodes.shots)
        self.log_units = nn.Parameter(torch.zeros(len(self._sizes)))

    def forward(self, meta: MetaLearner, episodes: Episodes) -> Tensor:
        """(B,) the loss of each episode, which holds features."""
        assert isinstance(meta.learner, NestedLearner)
        examples = episodes.joined()
        places = torch.arange(examples.mask.shape[1], device=examples.mask.device)
        given = places[:, None] < places.new_tensor(self._sizes).clamp_max(episodes.support.mask.shape[1])
        prediction = meta.learner.nested(examples, meta.policy(examples), given)
        assert prediction.spread is not None
        errors = prediction.mean[..., 0] - examples.targets[..., None]
        asked = examples.mask[..., None] & ~given
        scores = spread_score(errors.square(), prediction.spread).where(asked, 0).sum(1) / asked.sum(
            1
        ).clamp_min(1)
        return (scores * (-self.log_units).exp() + self.log_units).mean(1)
