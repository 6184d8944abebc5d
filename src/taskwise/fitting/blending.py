"""Fitted candidates as one model, and that model's leading member."""

from collections.abc import Mapping
from dataclasses import replace

from taskwise.config.schema import Member
from taskwise.models.blend import Blend, Weight
from taskwise.models.method import Method
from taskwise.models.trained import Trained

Weights = Mapping[str, Weight]
"""The shares of each candidate that counts, by name and with the largest first."""

WHOLE = Weight(1.0, 1.0, 1.0)


def blended(models: Mapping[str, Trained], weights: Weights) -> Trained:
    """Blend models that were trained on one split. One with all the weight stays as it is."""
    leader = models[next(iter(weights))]
    if len(weights) == 1:
        return leader
    members = {
        name: Member(
            weight=weight.adapted,
            prior_weight=weight.prior,
            small_weight=weight.small,
            config=models[name].config,
        )
        for name, weight in weights.items()
    }
    blend = Blend({name: models[name].method for name in weights}, weights).eval()
    return replace(leader, config=leader.config.model_copy(update={"blend": members}), method=blend)


def leading(trained: Trained) -> Trained:
    """Return a blend's member of the largest weight, or any other model as it is."""
    for name, member in trained.config.blend.items():
        method = trained.method.get_submodule(f"members.{name}")
        assert isinstance(method, Method)
        return replace(trained, config=member.config, method=method)
    return trained
