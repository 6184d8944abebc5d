"""The method that weighs simple experts by a policy. `taskwise.series` has its mathematics."""

from typing import final

import torch
from torch import Tensor

from taskwise.likelihoods.number import Numeric
from taskwise.likelihoods.prediction import KNOTS
from taskwise.models.forecaster import Forecaster
from taskwise.series.experts import FEATURES, Reading, States
from taskwise.series.history import History, Seasons
from taskwise.series.lessons import indices_ahead, usual_features
from taskwise.series.panel import Panel
from taskwise.series.policy import Choice, Policy
from taskwise.storage.folders import prefixed, under


@final
class Experts(Forecaster):
    """The policy, with what it knows of the panel that it was fitted on.

    Attributes:
        policy: Weighs the experts for each series.
        usual: The panel's mean features.
        unknown: The quantiles of all its recent values, which is the forecast for a series with no history.
    """

    usual: Tensor
    unknown: Tensor

    def __init__(self, policy: Policy, seasons: Seasons, likelihood: Numeric) -> None:
        super().__init__(seasons, likelihood)
        self.policy = policy
        for name, values in vars(Panel.blank(seasons)).items():
            self.register_buffer(name, values)
        self.register_buffer("usual", torch.zeros(1, FEATURES))
        self.register_buffer("unknown", torch.zeros(len(KNOTS)))

    @torch.no_grad()
    def study(self, panel: History) -> None:
        """Measure what is usual among these series."""
        members = torch.ones(1, len(panel), device=self.device)
        for name, values in vars(Panel.of(panel, self.seasons, members)).items():
            self.get_buffer(name).copy_(values)
        self.usual = usual_features(self.reading(panel).evidence.features, members)
        columns, seen = panel.latest(max(self.seasons.short, 3))
        recent = (panel.values.gather(1, columns) * panel.size[:, None])[seen]
        self.unknown = recent.quantile(recent.new_tensor(KNOTS))

    def reading(self, history: History) -> Reading:
        """Run the experts on series of this panel."""
        panel = Panel(*map(self.get_buffer, Panel.__dataclass_fields__))
        return Reading.of(history, self.seasons, panel[torch.zeros_like(history.end)])

    def read(self, history: History) -> dict[str, Tensor]:
        reading = self.reading(history)
        choice = self.policy.choose(reading.evidence, self.usual.expand(len(history), -1))
        tensors = prefixed("states", reading.states._asdict()) | prefixed("choice", choice._asdict())
        return tensors | {
            "short": reading.indices.short.clone(),
            "long": reading.indices.long.clone(),
            "fitted": reading.fitted.flip(1),  # by age, so that a longer batch only adds columns at the end
            "gaps": reading.gaps.flip(1),
            "span": history.spans,
            "size": history.size,
        }

    @staticmethod
    def unpacked(tensors: dict[str, Tensor]) -> tuple[States, Choice]:
        """Take the experts' states and the policy's choice back out of what `read` gave."""
        return States(**under("states", tensors)), Choice(**under("choice", tensors))

    def quantiles(self, tensors: dict[str, Tensor], ahead: Tensor) -> Tensor:
        """A past step gets the spread of the next one, widened by its distance from an observation."""
        states, choice = self.unpacked(tensors)
        steps, span = ahead.clamp_min(1), tensors["span"][:, None]
        future = self.policy(
            states, choice, steps.float(), indices_ahead(tensors["short"], tensors["long"], steps)
        )
        ages = (-ahead).clamp_min(0)
        known = ages.minimum((span - 1).clamp_min(0))
        distances = (tensors["gaps"].gather(1, known) + ages - known).clamp_min(1)
        offsets = (future - future[..., len(KNOTS) // 2, None]) * distances.sqrt()[..., None]
        quantiles = future.where(
            ahead[..., None] > 0, tensors["fitted"].gather(1, known)[..., None] + offsets
        )
        return (quantiles * tensors["size"][:, None, None]).where(span[..., None] > 0, self.unknown)

    def memory(self, examples: int, width: int) -> int:
        return 600 + self.seasons.memory * (examples > 1) + 20 * min(examples, self.seasons.memory)
