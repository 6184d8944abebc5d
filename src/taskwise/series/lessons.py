"""Training the policy on series whose next values are known."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from taskwise.likelihoods.prediction import KNOTS
from taskwise.series.experts import Evidence, Reading, States
from taskwise.series.history import History, Seasons
from taskwise.series.panel import Panel
from taskwise.series.policy import Policy

_LEAK = 0.02  # of the gradient passes where an amount's quantile is cut at 0


@dataclass(frozen=True)
class Lessons:
    """The experts' view of n series at an origin, with Q of the values that followed.

    The experts have no weights to learn, so they run once and training repeats only the policy.

    Attributes:
        usual: (n, FEATURES) the mean features of each series' panel.
        ahead: (n, Q) the steps from the origin to each value, as `indices` (n, Q, G) has their seasons.
        truths: (n, Q) the values in units of the series' size, or NaN.
    """

    states: States
    evidence: Evidence
    usual: Tensor
    ahead: Tensor
    indices: Tensor
    truths: Tensor

    @classmethod
    def of(
        cls,
        history: History,
        seasons: Seasons,
        panels: Tensor,
        counted: Tensor,
        ahead: Tensor,
        truths: Tensor,
    ) -> Self:
        """Run the experts.

        Args:
            history: n series up to their origins.
            seasons: Their seasons.
            panels: (n,) the number of each one's panel.
            counted: (n,) false for a series that is new, and had no say in what is usual in its panel.
            ahead: (n, Q) whole steps.
            truths: (n, Q) the values then, in the user's units.
        """
        members = (nn.functional.one_hot(panels).T * counted).float()
        reading = Reading.of(history, seasons, Panel.of(history, seasons, members)[panels])
        usual = usual_features(reading.evidence.features, members)[panels]
        indices = indices_ahead(reading.indices.short, reading.indices.long, ahead)
        truths = (truths / history.size[:, None]).float().nan_to_num(torch.nan, torch.nan, torch.nan)
        return cls(reading.states, reading.evidence, usual, ahead.float(), indices, truths)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Concatenate lessons of the same Q."""
        return cls._from([torch.cat(each) for each in zip(*(part._tensors for part in parts), strict=True)])

    def __len__(self) -> int:
        return len(self.truths)

    def __getitem__(self, kept: Tensor) -> Self:
        return self._from([tensor[kept] for tensor in self._tensors])

    def quantiles(self, policy: Policy) -> Tensor:
        """Return the policy's (n, Q, KNOTS) forecasts."""
        return policy(self.states, policy.choose(self.evidence, self.usual), self.ahead, self.indices)

    def losses(self, quantiles: Tensor, widths: Tensor) -> Tensor:
        """Return each series' mean pinball loss, in (n, Q) `widths` that do not depend on the truths."""
        known, knots = self.truths.isfinite(), quantiles.new_tensor(KNOTS)
        below = quantiles.clamp_max(0) * self.states.is_amount[:, None, None]
        misses = self.truths.nan_to_num()[..., None] - (quantiles - below + _LEAK * (below - below.detach()))
        pinball = (misses * (knots - (misses < 0).float())) @ (knots * (1 - knots)).rsqrt() / len(KNOTS)
        scaled = 30 * (pinball / widths / 30).asinh()  # a wild value must not decide a whole step
        return (scaled * known).sum(1) / known.sum(1).clamp_min(1)

    def widths(self, quantiles: Tensor) -> Tensor:
        """Return (n, Q) scales that make all series count alike, and each of a series' horizons equally."""
        spans = (quantiles[..., -4] - quantiles[..., 3]).detach()
        return (spans + spans.mean(1, keepdim=True)) / 4 + 0.2 * self.states.unit[:, None]

    @property
    def _tensors(self) -> list[Tensor]:
        return [*self.states, *self.evidence, self.usual, self.ahead, self.indices, self.truths]

    @classmethod
    def _from(cls, tensors: list[Tensor]) -> Self:
        states, evidence = len(States._fields), len(States._fields) + len(Evidence._fields)
        return cls(States(*tensors[:states]), Evidence(*tensors[states:evidence]), *tensors[evidence:])


def usual_features(features: Tensor, members: Tensor) -> Tensor:
    """Average (B, FEATURES) features over each of the panels whose (P, B) `members` they are."""
    return members @ features / members.sum(1, keepdim=True).clamp_min(1)


def indices_ahead(short: Tensor, long: Tensor, ahead: Tensor) -> Tensor:
    """Look up the (B, Q, G) seasonal indices at (B, Q) whole steps ahead, from (B, G, m) next cycles."""
    short, long = (
        cycle.mT.gather(1, ((ahead - 1) % cycle.shape[2])[..., None].expand(-1, -1, cycle.shape[1]))
        for cycle in (short, long)
    )
    return short + long


def teach(
    policy: Policy, parameters: Iterable[Tensor], lessons: Lessons, steps: int, rate: float, batch: int
) -> None:
    """Take so many steps of AdamW on these of the policy's parameters, at a rate that decays to 0."""
    parameters, generator = list(parameters), torch.Generator().manual_seed(0)
    optimiser = torch.optim.AdamW(parameters, rate, betas=(0.9, 0.98), weight_decay=0.03, fused=True)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = rate * min((step + 1) / (0.02 * steps), 1 - step / steps)
        drawn = lessons[torch.randint(len(lessons), (batch,), generator=generator)]
        quantiles = drawn.quantiles(policy)
        optimiser.zero_grad()
        drawn.losses(quantiles, drawn.widths(quantiles)).mean().backward(inputs=parameters)
        nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimiser.step()
