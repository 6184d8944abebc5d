"""Trained candidates as one model, and that model's leading member."""

from collections.abc import Mapping
from dataclasses import replace

from taskwise.config.schema import Member
from taskwise.models.blending import blend, member_of
from taskwise.models.trained import Trained

Weights = Mapping[str, float]
"""The share of each candidate that counts, by name and with the largest first."""


def blended(models: Mapping[str, Trained], weights: Weights) -> Trained:
    """The weighted mean of models that were trained on one split. One with all the weight stays as it is."""
    leader = models[next(iter(weights))]
    if len(weights) == 1:
        return leader
    members = {name: Member(weight=weight, config=models[name].config) for name, weight in weights.items()}
    meta = blend({name: models[name].meta for name in weights}, weights).eval()
    return replace(leader, config=leader.config.model_copy(update={"blend": members}), meta=meta)


def leading(trained: Trained) -> Trained:
    """A blend's member of the largest weight, for what is asked of one method. Any other model as it is."""
    for name, member in trained.config.blend.items():
        return replace(trained, config=member.config, meta=member_of(trained.meta, name))
    return trained
