"""Fitting a task that is far larger, smaller, higher or lower than those in training, in units of its own.

A learner's prior only covers tasks like those that it was trained on. So each support is compared with what
the prior predicts for its rows, by three statistics:

- its *level* is its mean less the prior's or, for amounts, the logarithm of their ratio;
- its *excess* is the logarithm of its standard deviation over the one that the prior and the noise give;
- its *response* is the same without the noise. It is low if the targets vary far less than the prior does.
  Rows that are merely near each other vary little too, but then so does the prior.

All three leave out the row that lies farthest from the others, so that one typo is no evidence. A support
whose statistics are within the range of the training tasks' is left exactly as it is. Beyond that range its
targets are shifted and scaled, more and more, until they look like a typical task's.

Amounts are modelled by their roots or logarithms, so an overshoot there is squared or exponentiated. A task's
*ceiling* is its support's largest amount or, if that is larger, one that few training rows exceed. A mean μ
above it, with the spread σ, is pulled back towards it by up to σ² / μ. That is the posterior mean if amounts
so large have an exponential tail: a sure prediction keeps nearly all its value, and a wild one does not.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import final

import numpy as np
import torch
from torch import Tensor, nn

from taskwise.episodes import Examples, Stream
from taskwise.episodes.tasks import TaskSampler
from taskwise.learners import Prediction, Predictor
from taskwise.likelihoods.log_scale import LogScale

Prior = Callable[[Tensor], Tensor]
"""From (n, ...) features to the (n,) means that a task without support predicts for them."""

_SIZES = (1, 2, 3, 4, 5, 7, 10, 20, 50)  # the sizes of support whose usual range is measured
_DRAWS = 500  # supports of each size, of random rows and again of consecutive ones
_TAIL = 0.005  # the share of training supports that lie beyond each end of the usual range
_FEW = 30  # with so many training tasks, `allow_for_few` doubles the range
_ANY = torch.tensor([[-1e30], [0.0], [1e30]])  # the range of a statistic that could not be measured
_RAMP = math.log(2)  # a deviation that is this far beyond the usual range is rescaled in full

_CHANCE_ALIKE = 6.0
"""A few rows are often nearly equal by chance, and shrinking their task would leave it sure of a flat line.

With k degrees of freedom, a deviation r times lower is rᵏ times rarer. So unless the level is far too, the
response must lie `_CHANCE_ALIKE / k` below the usual range. That makes a mistake e⁶ = 400 times rarer.
"""

_CHANCE_APART = 1.5
"""Unless the level is far too, the excess must likewise lie `_CHANCE_APART / k` above the usual range.

The prior fits the training tasks more closely than new ones, so a few rows of a usual task can lie further
apart than any in training did. Stretching their task would exaggerate its whole curve, so within that margin
only its spreads are widened.
"""


@final
class TaskScale(nn.Module):
    """Finds each task's own units, in which a learner then fits it.

    Args:
        amounts: The targets are at least 0, so a task's level is changed by a factor and not by a shift.
        log: The scale that the learner was trained on, if that is not the targets' own.

    Attributes:
        ranges: (sizes, 3, 3) the lowest, the median and the highest usual level, excess and response.
        noise: The typical standard deviation, within a task, of the targets around the prior.
        ceiling: The training rows' ceiling, on the learner's scale. Where it is infinite, none applies.
    """

    ranges: Tensor
    noise: Tensor
    ceiling: Tensor

    def __init__(self, amounts: bool, log: LogScale | None = None) -> None:
        super().__init__()
        self._by_factor, self.log = amounts and log is None, log
        self.register_buffer("ranges", _ANY.expand(len(_SIZES), 3, 3).clone())
        self.register_buffer("noise", torch.ones(()))
        self.register_buffer("ceiling", torch.tensor(torch.inf))
        self.register_load_state_dict_pre_hook(_default_ceiling)

    @torch.no_grad()
    def measure(self, prior: Prior, features: Tensor, targets: Tensor, members: list[np.ndarray]) -> None:
        """Measure the usual ranges on the training tasks.

        Args:
            prior: The trained learner's.
            features: (n, ...) the rows' features, which may be on another device.
            targets: (n,) their targets on the learner's scale.
            members: Each task's rows, in the order of time if they have one.
        """
        means = torch.cat([prior(part.to(self.noise.device)) for part in features.split(4096)]).cpu()
        places = np.empty(len(targets))
        places[np.concatenate(members)] = np.arange(sum(map(len, members)))
        residuals = (targets - means).numpy()
        self.noise.fill_(float(np.mean([residuals[rows].std() for rows in members])) + 1e-6)
        for place, size in enumerate(_SIZES):
            statistics = []
            for times in (None, places):
                sampler = TaskSampler(members, targets.numpy(), size, 1, times=times, opening=0.25)
                drawn = Stream(sampler, 0, "task scale")(np.arange(_DRAWS)).support
                summary = _Summary.of(drawn.targets, means[drawn.inputs], drawn.mask)
                statistics.append(self._statistics(summary))
            levels = torch.tensor([_TAIL, 0.5, 1 - _TAIL])
            measured = torch.cat(statistics, 1).nanquantile(levels, 1)
            self.ranges[place] = measured.where(measured.isfinite(), _ANY)
        level = self.ranges[0, :, 0]
        level += level - level[1]  # a single row may be an outlier, and no other row can show that

    def allow_for_few(self, tasks: int) -> None:
        """Widen the usual range of levels, beyond which a usual task often lies if training had few."""
        level = self.ranges[:, :, 0]
        level += (level - level[:, 1:2]) * _FEW / tasks

    def fit(self, fit: Callable[[Examples], Predictor], prior: Prior, support: Examples) -> Predictor:
        """Fit each task in its own units, and return a predictor that answers in the support's."""
        converted, units = self.converted(prior, support)
        predictor = fit(converted)
        if (head := predictor.head) is not None:  # a linear head stays one, with the units folded into it
            factor, shift = units["own_factor"][:, None], units["own_shift"][:, None]
            bias = shift + factor * predictor.tensors.get("bias", 0)
            tensors = units | {"weight": factor[..., None] * head, "bias": bias}
            return replace(predictor, tensors=tensors, joint=partial(self._linear, predictor))
        restored = Predictor.of(partial(self._predict, predictor), predictor.tensors | units)
        return replace(restored, converged=predictor.converged)

    @torch.no_grad()
    def converted(self, prior: Prior, support: Examples) -> tuple[Examples, dict[str, Tensor]]:
        """Return the support with targets z in each task's own units, and those units as (B,) tensors.

        A target is `own_shift + own_factor · z`. `own_widening` multiplies a spread, for what so few rows
        leave unknown about the factor. `own_doubt` is a further spread for a single row, which cannot tell a
        shift from a factor at all. `own_share` rises from 0 for a usual task to 1 for a far one.
        """
        targets = support.targets if self.log is None else self.log(support.targets)
        summary = _Summary.of(targets, prior(support.inputs.flatten(0, 1)).view(targets.shape), support.mask)
        rows = support.mask.sum(1, keepdim=True)
        size = (rows >= rows.new_tensor(_SIZES[1:])).sum(1)
        low, typical, high = self.ranges[size].permute(1, 2, 0)
        statistics = self._statistics(summary)
        level, excess, response = (statistics - typical).nan_to_num()
        far = _ramp((statistics - high).maximum(low - statistics)[0] / (high - low)[0] * 2)
        freedom = (summary.count - 1).clamp_min(1)
        margin = (far < 1) / freedom
        smaller = _ramp(((low - statistics)[2] - _CHANCE_ALIKE * margin) / _RAMP)
        share = far.maximum(smaller)
        if self._by_factor:
            log_factor, unsure, withheld = share * level + smaller * response, smaller, torch.zeros_like(far)
            centre = summary.mean * (-share * level).exp()
        else:
            stretches = self.log is None  # to stretch a logarithm is to take a power, and no change of units
            beyond = stretches * (statistics - high)[1]
            excess = stretches * excess.clamp_min(0) * (1 - smaller)
            perhaps = far.maximum(_ramp(beyond / _RAMP))
            larger = far.maximum(_ramp((beyond - _CHANCE_APART * margin) / _RAMP))
            log_factor, withheld = larger * excess + smaller * response, (perhaps - larger) * excess
            share = unsure = share.maximum(larger)
            centre = summary.mean - share * level
        factor = log_factor.exp()
        shift = summary.mean - factor * centre
        student = 1 + unsure * (1.2 / freedom + 1.6 / freedom**2)  # as Student's t to the normal
        units = {
            "own_shift": shift,
            "own_factor": factor,
            "own_widening": student * withheld.exp(),
            "own_doubt": share * (summary.count == 1) * support.mean(support.targets).abs() / 2,
            "own_share": share,
        }
        if self.ceiling.isfinite():
            units["own_ceiling"] = self.ceilings(support, units).amax(1, keepdim=True)
        return replace(support, targets=(targets - shift[:, None]) / factor[:, None]), units

    def ceilings(self, support: Examples, units: dict[str, Tensor]) -> Tensor:
        """Return (B, N) each example's amount or, if larger, the training ceiling in its task's units."""
        trained = (units["own_shift"] + units["own_factor"] * self.ceiling)[:, None]
        trained = trained if self.log is None else self.log.amounts(trained)
        return support.targets.where(support.mask, 0).maximum(trained)

    def left_out(self, prediction: Prediction, support: Examples, units: dict[str, Tensor]) -> Tensor:
        """Restore the mean that each example gets from the others, under the ceiling that they set."""
        if "own_ceiling" in units:
            ceilings = self.ceilings(support, units)
            is_highest = torch.zeros_like(support.mask).scatter(1, ceilings.argmax(1, keepdim=True), True)
            others = self.ceilings(replace(support, mask=support.mask & ~is_highest), units)
            units = units | {
                "own_ceiling": others.amax(1, keepdim=True).where(is_highest, units["own_ceiling"])
            }
        return self.restored(prediction, units).mean

    def restored(self, prediction: Prediction, units: dict[str, Tensor]) -> Prediction:
        """Convert a prediction from each task's own units. A learner without spreads gets the noise's."""
        factor, mean = units["own_factor"][:, None], prediction.mean
        spread = self.noise.expand(mean.shape[:2]) if prediction.spread is None else prediction.spread
        prediction = Prediction(units["own_shift"][:, None, None] + factor[..., None] * mean, factor * spread)
        prediction = prediction if self.log is None else self.log.inverse(prediction)
        assert prediction.spread is not None
        if "own_ceiling" in units:
            prediction = _pulled_back(prediction.mean[..., 0], prediction.spread, units["own_ceiling"])
        assert prediction.spread is not None
        spread = prediction.spread * units["own_widening"][:, None] + units["own_doubt"][:, None]
        return replace(prediction, spread=spread)

    def _predict(self, predictor: Predictor, tensors: dict[str, Tensor], features: Tensor) -> Prediction:
        return self.restored(replace(predictor, tensors=tensors).distribution(features), tensors)

    def _linear(self, predictor: Predictor, tensors: dict[str, Tensor], features: Tensor) -> Prediction:
        mean = predictor.forward(tensors, features)
        return replace(self.restored(Prediction(mean), tensors), mean=mean)

    def _statistics(self, summary: "_Summary") -> Tensor:
        """Return the (3, B) level, excess and response. Each is NaN where the support says nothing of it."""
        level, deviation = summary.mean - summary.prior_mean, summary.deviation.log()
        if self._by_factor:
            level = (summary.mean / summary.prior_mean.abs()).log()
            deviation = deviation - level
        excess = deviation - summary.prior_deviation.hypot(self.noise.to(level.device)).log()
        response = (deviation - summary.prior_deviation.log()).where(summary.count >= 3, torch.nan)
        statistics = torch.stack([level, excess, response])
        return statistics.where(statistics.isfinite() & (summary.count > 0), torch.nan)


@dataclass(frozen=True)
class _Summary:
    """The (B,) moments of supports' targets, and of the prior's predictions for the same `count` rows."""

    count: Tensor
    mean: Tensor
    deviation: Tensor
    prior_mean: Tensor
    prior_deviation: Tensor

    @classmethod
    def of(cls, targets: Tensor, prior: Tensor, mask: Tensor) -> "_Summary":
        """Summarise (B, N) values. Of three rows or more, the one farthest from the mean is left out."""
        distances = (targets - _moments(targets, mask)[0][:, None]).abs().where(mask, -1)
        kept = mask.scatter(1, distances.argmax(1, keepdim=True), False)
        kept = kept.where(mask.sum(1, keepdim=True) >= 3, mask)
        return cls(kept.sum(1), *_moments(targets, kept), *_moments(prior.to(targets.dtype), kept))


def _moments(values: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Return each task's mean and standard deviation. Equal values have a deviation of exactly 0."""
    first = values.gather(1, mask.byte().argmax(1, keepdim=True)).where(mask, 0)
    count, offsets = mask.sum(1).clamp_min(1), (values - first).where(mask, 0)
    mean = offsets.sum(1) / count
    deviation = ((offsets - mean[:, None]).where(mask, 0).square().sum(1) / count).sqrt()
    return values.where(mask, 0).sum(1) / count, deviation


def _pulled_back(mean: Tensor, spread: Tensor, ceiling: Tensor) -> Prediction:
    """Lower (B, Q) means towards their ceilings. Their spreads shrink in proportion."""
    pulled = mean.minimum((mean - spread * (spread / mean.clamp_min(1e-20))).maximum(ceiling))
    return Prediction(pulled[..., None], spread.where(pulled >= mean, spread * pulled / mean))


def _default_ceiling(scale: TaskScale, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    state.setdefault(f"{prefix}ceiling", scale.ceiling)


def _ramp(beyond: Tensor) -> Tensor:
    return beyond.nan_to_num().clamp(0, 1)
