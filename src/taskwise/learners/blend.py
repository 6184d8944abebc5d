"""Several learners as one, which predicts their weighted mean."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar, final

import torch
from torch import Tensor

from taskwise.episodes import Examples
from taskwise.learners.base import ClosedFormLearner, Learner, Predictor
from taskwise.learners.hyperparameters import Psi
from taskwise.learners.prediction import Prediction

T = TypeVar("T")


@dataclass(frozen=True)
class Share:
    """One learner's place in a blend.

    Attributes:
        learner: What fits its part.
        features: Which of the blend's features it sees.
        weight: Its share of the mean. The weights add up to 1.
    """

    learner: Learner
    features: slice
    weight: float


class Blend(Learner):
    """Fits every member, and averages their numbers or logits.

    The spread is that of the mixture of the members that have one, so it grows where they disagree.

    Args:
        shares: The members by name. Their hyperparameters and tensors go by `NAME.` and their own names.
    """

    def __init__(self, shares: dict[str, Share]) -> None:
        self.shares = shares
        learners = {name: share.learner for name, share in shares.items()}
        self.hyperparameters = flattened({name: each.hyperparameters for name, each in learners.items()})
        self.largest_support = min(each.largest_support for each in learners.values())
        self.has_spread = any(each.has_spread for each in learners.values())

    def footprint(self, examples: int, width: int) -> int:
        """The members are fitted one after another."""
        return max(share.learner.footprint(examples, width) for share in self.shares.values())

    def fit(self, support: Examples, psi: Psi) -> Predictor:
        """Fit each member to its own features."""
        fits = {name: share.learner.fit(*given) for name, share, given in self._parts(support, psi)}
        tensors = flattened({name: fit.tensors for name, fit in fits.items()})
        reports = [fit.converged for fit in fits.values() if fit.converged is not None]
        converged = torch.stack(reports).all(0) if reports else None
        predictor = Predictor.of(partial(_predict, self.shares, fits), tensors)
        return replace(predictor, converged=converged, joint=predictor.joint if self.has_spread else None)

    def _parts(self, support: Examples, psi: Psi) -> Iterator[tuple[str, Share, tuple[Examples, Psi]]]:
        for name, share in self.shares.items():
            yield name, share, (replace(support, inputs=support.inputs[..., share.features]), _of(name, psi))


@final
class ClosedFormBlend(Blend, ClosedFormLearner):
    """A blend whose members all have leave-one-out predictions in closed form."""

    def leave_one_out(self, support: Examples, psi: Psi) -> Tensor:
        """(B, N, outputs): the weighted mean of the members' own."""
        parts = []
        for _, share, given in self._parts(support, psi):
            assert isinstance(share.learner, ClosedFormLearner)
            parts.append(share.weight * share.learner.leave_one_out(*given))
        return torch.stack(parts).sum(0)


def flattened(by_member: Mapping[str, Mapping[str, T]]) -> dict[str, T]:
    """The members' named values in one dictionary, each under its member's name and a dot."""
    return {f"{member}.{name}": value for member, named in by_member.items() for name, value in named.items()}


def _of(member: str, named: Mapping[str, Tensor]) -> dict[str, Tensor]:
    prefix = f"{member}."
    return {name.removeprefix(prefix): value for name, value in named.items() if name.startswith(prefix)}


def _predict(
    shares: dict[str, Share], fits: dict[str, Predictor], tensors: dict[str, Tensor], features: Tensor
) -> Prediction:
    said = [
        (
            share.weight,
            replace(fits[name], tensors=_of(name, tensors)).distribution(features[..., share.features]),
        )
        for name, share in shares.items()
    ]
    mean = torch.stack([weight * prediction.mean for weight, prediction in said]).sum(0)
    variances = [
        weight * (prediction.spread.square() + (prediction.mean - mean)[..., 0].square())
        for weight, prediction in said
        if prediction.spread is not None
    ]
    total = sum(weight for weight, prediction in said if prediction.spread is not None)
    return Prediction(mean, (torch.stack(variances).sum(0) / total).sqrt() if variances else None)
