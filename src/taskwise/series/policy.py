"""The policy: from the evidence on one series to the experts' weights and a forecast's quantiles."""

import math
from pathlib import Path
from typing import NamedTuple, Self, final

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import softplus

from taskwise.likelihoods.prediction import KNOTS, SCORES
from taskwise.series.experts import FEATURES, LEVEL_SCORES, SEASON_SCORES, Evidence, States
from taskwise.series.seasons import NAMES, effects
from taskwise.series.smoothing import LEVELS, TRENDS, carried

STARTING_WEIGHTS = Path(__file__).with_name("policy.safetensors")

HORIZONS = (1, 3, 9, 27)
"""The policy weighs the experts for each of these R horizons, and the weights are interpolated between."""

_WIDTH, _SUMMARY, _PANEL_WIDTH = 112, 32, 12
_FURTHEST = 100  # steps; beyond them the spread grows at least as a random walk's does


class Choice(NamedTuple):
    """What the policy chose for B series.

    Attributes:
        seasons: (B, R, G) the seasons' weights.
        levels: (B, R, A · J) the weights of the pairs of a level and a trend.
        summary: (B, width) what the quantiles need to know of the series.
    """

    seasons: Tensor
    levels: Tensor
    summary: Tensor


class Mixture(NamedTuple):
    """The experts' weighted forecast, as (B, Q) tensors.

    Attributes:
        level: The level alone. `trended` adds the trend to it, and `centre` the season to that.
        disagreements: How far the seasonal experts lie from their mean, and the levels from theirs.
    """

    level: Tensor
    trended: Tensor
    centre: Tensor
    disagreements: tuple[Tensor, Tensor]

    @classmethod
    def of(cls, states: States, choice: Choice, ahead: Tensor, indices: Tensor) -> Self:
        """Mix the experts at (B, Q) steps `ahead`, whose seasonal indices are (B, Q, G)."""
        nearness = nearness_to_horizons(ahead)
        pairs, by_season = (nearness @ choice.levels).unflatten(2, (LEVELS, -1)), nearness @ choice.seasons
        by_level, plain = pairs.sum(3), states.levels[:, None, :, 0]
        reach = (pairs * states.lags[:, None, :, None]).sum(2) + pairs.sum(2) * carried(ahead)
        levels = by_level @ states.levels
        trended = levels + reach @ states.slopes
        factors, terms = effects(indices, states.multiplies[:, None])
        forecasts = trended * factors + terms
        disagreements = _mean_distance(forecasts, by_season), _mean_distance(plain, by_level)
        level, trended, centre = ((by_season * each).sum(2) for each in (levels, trended, forecasts))
        return cls(level, trended, centre, disagreements)


def _mean_distance(values: Tensor, weights: Tensor) -> Tensor:
    return (weights * (values - (weights * values).sum(2, keepdim=True)).abs()).sum(2)


@final
class Policy(nn.Module):
    """A perceptron reads the features of a series and of its panel, and sets a softmax over the experts.

    An expert's logit is a preference for it, minus its past errors times a sharpness. Both come from the
    perceptron, for each horizon. A second one places the quantiles around the weighted forecast.
    """

    def __init__(self) -> None:
        super().__init__()
        self.panel = nn.Linear(FEATURES, _PANEL_WIDTH)
        self.own = nn.Linear(FEATURES + _PANEL_WIDTH, _WIDTH)
        self.deeper = nn.Sequential(
            nn.SiLU(), nn.Linear(_WIDTH, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, _WIDTH)
        )
        self.seasons = _Weigher(len(NAMES), SEASON_SCORES)
        self.levels = _Weigher(LEVELS * len(TRENDS), LEVEL_SCORES)
        self.summary = nn.Linear(_WIDTH, _SUMMARY)
        self.ahead = nn.Linear(len(HORIZONS) + 5, _SUMMARY, bias=False)
        self.spread = nn.Sequential(nn.SiLU(), nn.Linear(_SUMMARY, _SUMMARY), nn.SiLU())
        self.quantiles = nn.Linear(_SUMMARY, len(KNOTS) + 1)
        nn.init.zeros_(self.quantiles.weight)
        nn.init.zeros_(self.quantiles.bias)

    @classmethod
    def starting(cls) -> Self:
        """Return the policy that was meta-trained on simulated series, and comes with the package."""
        policy = cls()
        policy.load_state_dict(load_file(STARTING_WEIGHTS))
        return policy

    def choose(self, evidence: Evidence, usual: Tensor) -> Choice:
        """Weigh the experts. `usual` is the mean of the features over each series' panel."""
        hidden = self.own(torch.cat([evidence.features, self.panel(usual)], 1))
        hidden = nn.functional.silu(hidden + self.deeper(hidden))
        seasons, levels = self.seasons(hidden, evidence.seasons), self.levels(hidden, evidence.levels)
        return Choice(seasons, levels, self.summary(hidden))

    def forward(self, states: States, choice: Choice, ahead: Tensor, indices: Tensor) -> Tensor:
        """Return the (B, Q, KNOTS) quantiles at (B, Q) steps `ahead`, whose seasonal indices are (B, Q, G).

        They are in units of each series' size, and an amount's may still be negative.
        """
        mixture, unit = Mixture.of(states, choice, ahead, indices), states.unit[:, None]
        nearness, centre = nearness_to_horizons(ahead), mixture.centre
        # Where the experts disagree, or the season is far from the usual, errors differ too.
        sizes = [*mixture.disagreements, centre - mixture.trended, centre * states.is_amount[:, None]]
        context = (torch.stack(sizes, 2).detach() / unit[..., None]).asinh()
        growth = ahead.clamp_max(_FURTHEST).log()
        context = torch.cat([nearness, context, growth[..., None] / 2], 2)
        said = self.quantiles(self.spread(choice.summary[:, None] + self.ahead(context)))
        width = (
            unit * (said[..., 0] + growth / 4).clamp_max(12).exp() * (ahead / _FURTHEST).clamp_min(1).sqrt()
        )
        gaps = softplus(said[..., 2:] + math.log(math.e - 1)) * said.new_tensor(SCORES).diff()
        offsets = nn.functional.pad(gaps.cumsum(2), (1, 0))
        offsets = offsets - offsets[..., len(KNOTS) // 2, None] + said[..., 1:2] / 2
        return centre[..., None] + width[..., None] * offsets


def nearness_to_horizons(ahead: Tensor) -> Tensor:
    """Return the (..., R) weights that interpolate between `HORIZONS`, on a logarithmic scale."""
    position = ahead.clamp(1, HORIZONS[-1]).log() / math.log(HORIZONS[1])
    return (1 - (position[..., None] - torch.arange(len(HORIZONS), device=ahead.device)).abs()).clamp_min(0)


@final
class _Weigher(nn.Module):
    def __init__(self, experts: int, scores: int) -> None:
        super().__init__()
        self.preference = nn.Linear(_WIDTH, len(HORIZONS) * experts)
        self.sharpness = nn.Linear(_WIDTH, len(HORIZONS) * scores)
        nn.init.zeros_(self.preference.weight)
        nn.init.zeros_(self.sharpness.weight)
        nn.init.constant_(self.sharpness.bias, 2 / scores)

    def forward(self, hidden: Tensor, scores: Tensor) -> Tensor:
        shape = (len(HORIZONS), -1)
        preference, sharpness = (
            part(hidden).unflatten(1, shape) for part in (self.preference, self.sharpness)
        )
        return (preference - 4 * sharpness @ scores.mT).softmax(2)
