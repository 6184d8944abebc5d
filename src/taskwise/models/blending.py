"""Several metalearners as one, so that adapting, scoring, storing and exporting need no special case."""

from collections.abc import Mapping
from dataclasses import replace
from typing import final

import torch
from torch import Tensor, nn

from taskwise.episodes import Examples
from taskwise.learners import ClosedFormLearner
from taskwise.learners.blend import Blend, ClosedFormBlend, Share, flattened
from taskwise.learners.hyperparameters import Psi
from taskwise.models.metalearner import MetaLearner
from taskwise.policies import Policy


def blend(members: Mapping[str, MetaLearner], weights: Mapping[str, float]) -> MetaLearner:
    """The metalearner that predicts the weighted mean of what these predict. It shares their modules.

    Args:
        members: Metalearners for the same inputs and outputs, by name.
        weights: Each one's share of the mean.
    """
    shares, start = {}, 0
    for name, meta in members.items():
        shares[name] = Share(meta.learner, slice(start, start + meta.problem.features), weights[name])
        start += meta.problem.features
    closed = all(isinstance(meta.learner, ClosedFormLearner) for meta in members.values())
    return MetaLearner(
        _Encoders({name: meta.encoder for name, meta in members.items()}),
        (ClosedFormBlend if closed else Blend)(shares),
        replace(next(iter(members.values())).problem, features=start),
        _Policies({name: meta.policy for name, meta in members.items()}, shares),
    )


def member_of(meta: MetaLearner, name: str) -> MetaLearner:
    """The blend's member of that name, by itself."""
    assert isinstance(meta.learner, Blend) and isinstance(meta.policy, _Policies)
    share, policy = meta.learner.shares[name], meta.policy.members[name]
    assert isinstance(policy, Policy)
    problem = replace(meta.problem, features=share.features.stop - share.features.start)
    return MetaLearner(meta.encoder.get_submodule(name), share.learner, problem, policy)


@final
class _Encoders(nn.ModuleDict):
    """Every member's features, side by side."""

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.cat([encoder(inputs) for encoder in self.values()], 1)


@final
class _Policies(Policy):
    """Every member's hyperparameters, each set from its own features."""

    def __init__(self, members: dict[str, Policy], shares: dict[str, Share]) -> None:
        super().__init__()
        self.members, self._shares = nn.ModuleDict(members), shares
        self.reads_support = any(policy.reads_support for policy in members.values())

    def forward(self, support: Examples) -> Psi:
        seen = {name: support.inputs[..., share.features] for name, share in self._shares.items()}
        return flattened({name: self.members[name](replace(support, inputs=seen[name])) for name in seen})
