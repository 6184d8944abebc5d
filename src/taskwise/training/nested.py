"""A training loss that scores each episode at several support sizes at once."""

from typing import final

import torch
from torch import Tensor, nn

from taskwise.config import Config
from taskwise.episodes import Episodes
from taskwise.errors import TaskwiseError
from taskwise.learners.nested import NestedLearner, support_sizes
from taskwise.likelihoods.losses import spread_score
from taskwise.models.metalearner import MetaLearner


@final
class NestedLoss(nn.Module):
    """Uses several prefixes of each support set as supports, and scores each on all the other examples.

    Errors with an empty support can be fifty times those with a full one, and would dominate a plain sum. So
    size s contributes score_s / u_s + log u_s, where the scale u_s is learned (`log_units`). The best u_s is
    the mean score, at which the term is 1 + log(mean score). The same relative improvement therefore counts
    equally at every size.

    Args:
        meta: The metalearner that is trained. Its learner must be a `NestedLearner`.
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
        """Return the (B,) losses of episodes whose inputs have already been encoded as features."""
        assert isinstance(meta.learner, NestedLearner)
        examples = episodes.joined()
        positions = torch.arange(examples.mask.shape[1], device=examples.mask.device)
        sizes = positions.new_tensor(self._sizes).clamp_max(episodes.support.mask.shape[1])
        in_support = positions[:, None] < sizes
        prediction = meta.learner.nested(examples, meta.psi(examples), in_support)
        assert prediction.spread is not None
        errors = prediction.mean[..., 0] - examples.targets[..., None]
        is_query = examples.mask[..., None] & ~in_support
        counts = examples.counts[..., None] * is_query
        totals = (counts * spread_score(errors.square(), prediction.spread)).where(is_query, 0).sum(1)
        scores = totals / counts.sum(1).where(is_query.any(1), 1)
        return (scores * (-self.log_units).exp() + self.log_units).mean(1)
