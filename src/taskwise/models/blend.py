"""Several fitted candidates as one method, whose prediction is the mixture of theirs."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple, final

import torch
from torch import Tensor, nn

from taskwise.episodes import Examples
from taskwise.learners import Prediction, Predictor
from taskwise.learners.hyperparameters import Psi
from taskwise.likelihoods.prediction import offsets_of
from taskwise.models.method import Method
from taskwise.storage.folders import prefixed, under

_SMALL = (0.03, 0.1)  # between these mean amounts, in training deviations, a task goes from small to usual
_SHORT = (5.0, 16.0)  # between so many rows, a series goes from small to usual


class Weight(NamedTuple):
    """A member's share of a prediction, for each kind of task.

    Attributes:
        adapted: For a usual task with support.
        prior: For a task without support.
        small: For a task whose amounts are tiny beside the large tasks', and `adapted` for other targets. In
            a blend of forecasters, it is for a series with a short history.
    """

    adapted: float
    prior: float
    small: float


def kinds_of_task(count: Tensor, total: Tensor) -> Tensor:
    """Return (..., 3) how far tasks are of each kind in `Weight`, from their supports' sizes and sums."""
    return _kinds(count, total / count.clamp_min(1), _SMALL)


def _kinds(count: Tensor, size: Tensor, bounds: tuple[float, float]) -> Tensor:
    (least, largest), level = map(math.log, bounds), size.clamp_min(bounds[0]).log()
    small, has_support = ((largest - level) / (largest - least)).clamp(0, 1), count > 0
    return torch.stack([has_support * (1 - small), 1 - has_support.to(small.dtype), has_support * small], -1)


@final
class Blend(Method):
    """Adapts each member by itself, and combines what they predict.

    With weights w, the mean is μ = Σ wᵢ μᵢ, of numbers or of logits. The variance is Σ wᵢ (σᵢ² + (μᵢ − μ)²)
    over the members that have a spread, so it grows where they disagree. If any member gives quantiles,
    the members' quantiles are averaged instead. An input's features are all the members' side by side, and
    each member is handed back its own.

    Args:
        members: Methods for the same inputs and outputs, by name. Their modules are shared, not copied.
        weights: Each one's shares. Those of each kind add up to 1.
    """

    def __init__(self, members: Mapping[str, Method], weights: Mapping[str, Weight]) -> None:
        super().__init__()
        self.members, self._members, self._weights = nn.ModuleDict(members), dict(members), dict(weights)
        self._widths = [member.problem.features for member in members.values()]
        self.problem = replace(next(iter(members.values())).problem, features=sum(self._widths))

    @property
    def encoder(self) -> nn.Module:  # type: ignore[override]
        """All the members' encoders as one module."""
        return _SideBySide([member.encoder for member in self._members.values()]).train(self.training)

    def fit(self, support: Examples) -> Predictor:
        fits = {
            name: member.fit(own if self._reads_support(name) else own.emptied())
            for name, member, own in self._shares(support)
        }
        reports = [fit.converged for fit in fits.values() if fit.converged is not None]
        tensors = _by_member({name: fit.tensors for name, fit in fits.items()})
        if self._varies:
            tensors["kinds"] = self._kinds(support.mask.sum(1), _amounts(support).sum(1))
        predictor = Predictor.over_time(partial(self._mixture, fits), tensors)
        return replace(predictor, converged=torch.stack(reports).all(0) if reports else None)

    def leave_one_out(self, support: Examples, asked: Tensor) -> Tensor:
        others, amounts = support.mask.sum(1, keepdim=True) - 1, _amounts(support)
        kinds = self._kinds(others.expand_as(amounts), amounts.sum(1, keepdim=True) - amounts)
        parts = [
            self._weight(name, kinds) * member.leave_one_out(own, asked)
            for name, member, own in self._shares(support)
            if self._reads_support(name) or (others == 0).any()
        ]
        return torch.stack(parts).sum(0)

    def hyperparameters(self, support: Examples) -> Psi:
        """Each member's have its name as a prefix. Examples' weights differ by member, and are left out."""
        chosen = _by_member(
            {name: member.hyperparameters(own) for name, member, own in self._shares(support)}
        )
        return {name: values for name, values in chosen.items() if not name.endswith(".weights")}

    def memory(self, examples: int, width: int) -> int:
        """The members are fitted one after another."""
        return max(member.memory(examples, width) for member in self._members.values())

    @property
    def has_spread(self) -> bool:
        return any(member.has_spread for member in self._members.values())

    @property
    def has_shape(self) -> bool:
        return any(member.has_shape for member in self._members.values())

    @property
    def has_closed_form(self) -> bool:
        return all(member.has_closed_form for member in self._members.values())

    @property
    def largest_support(self) -> int:
        return min(member.largest_support for member in self._members.values())

    def _shares(self, support: Examples) -> Iterator[tuple[str, Method, Examples]]:
        """Yield each member with the support in its own features."""
        parts = support.inputs.split(self._widths, -1)
        for (name, member), features in zip(self._members.items(), parts, strict=True):
            yield name, member, replace(support, inputs=features)

    @property
    def _varies(self) -> bool:
        return any(len(set(weight)) > 1 for weight in self._weights.values())

    def _kinds(self, count: Tensor, total: Tensor) -> Tensor:
        return _kinds(count, count.to(total.dtype), _SHORT) if self.has_shape else kinds_of_task(count, total)

    def _reads_support(self, name: str) -> bool:
        return bool(self._weights[name].adapted or self._weights[name].small)

    def _weight(self, name: str, kinds: Tensor) -> Tensor:
        """Return a member's (..., 1) share for tasks of these (..., 3) kinds."""
        adapted, prior, small = self._weights[name]
        return adapted + (prior - adapted) * kinds[..., 1:2] + (small - adapted) * kinds[..., 2:]

    def _mixture(
        self, fits: dict[str, Predictor], tensors: dict[str, Tensor], features: Tensor, times: Tensor | None
    ) -> Prediction:
        said, kinds = [], tensors["kinds"] if self._varies else features.new_zeros(1, 3)
        for (name, fit), own in zip(fits.items(), features.split(self._widths, -1), strict=True):
            weight = self._weight(name, kinds)
            if not (torch.compiler.is_exporting() or self._reads_support(name) or weight.any()):
                continue  # it only answers for tasks without support
            prediction = replace(fit, tensors=under(name, tensors)).distribution(own, times)
            is_learned = self._members[name].has_spread  # any other spread only follows the task's scale
            prediction = prediction if is_learned else Prediction(prediction.mean)
            said.append((weight, prediction))
        mean = torch.stack([weight[..., None] * prediction.mean for weight, prediction in said]).sum(0)
        if self.has_shape:
            pairs = zip(said, offsets_of([prediction for _, prediction in said]), strict=True)
            offsets = torch.stack([weight[..., None] * own for (weight, _), own in pairs])
            return Prediction.of_offsets(mean, offsets.sum(0))
        variances = [
            weight * (prediction.spread.square() + (prediction.mean - mean)[..., 0].square())
            for weight, prediction in said
            if prediction.spread is not None
        ]
        total = sum(weight for weight, prediction in said if prediction.spread is not None)
        return Prediction(mean, (torch.stack(variances).sum(0) / total).sqrt() if variances else None)


@final
class _SideBySide(nn.ModuleList):
    def forward(self, inputs: Tensor) -> Tensor:
        return torch.cat([encoder(inputs) for encoder in self], 1)


def _amounts(support: Examples) -> Tensor:
    return support.targets.where(support.mask, 0).to(support.inputs.dtype)


def _by_member(tensors: Mapping[str, Mapping[str, Tensor]]) -> dict[str, Tensor]:
    return {key: value for name, own in tensors.items() for key, value in prefixed(name, own).items()}
