"""Training R independent runs as one model (a *stack*), whose tensors have a leading run dimension.

Small networks spend most of their time in Python and operator dispatch, and a stack pays that cost once for
all its runs. The losses are summed over runs and the optimisers work element by element, so no run can affect
another.
"""

import copy
from collections.abc import Sequence
from typing import final

import torch
from torch import Tensor, nn

from taskwise.config import Config, flatten
from taskwise.models.metalearner import MetaLearner
from taskwise.networks.functional import call_per_task

_MANY_SHOTS = 20  # above this, runs with different shots are not stacked, as padding would cost too much


def stack_key(config: Config) -> str:
    """Return a key of the settings that the runs of a stack must have in common.

    Runs on a synthetic task family may be stacked if their keys are equal and `can_stack` holds.
    """
    may_differ = ["seed", "regularizers.norm", "episodes.queries", "validation.shots", "training.tasks"]
    if config.episodes.shots <= _MANY_SHOTS:
        may_differ.append("episodes.shots")
    settings = flatten(config.model_dump() | {"regularizers": {"any": True} | config.regularizers})
    return repr(sorted(item for item in settings.items() if not item[0].startswith(tuple(may_differ))))


def can_stack(config: Config) -> bool:
    """Return whether a run with these settings can be part of a stack."""
    training, encoder = config.training, config.encoder
    plain = encoder.name == "mlp" and encoder.tune == "all" and not encoder.unit_length
    simple = training.optimizer != "muon" and training.accumulate == 1 and training.joint
    return plain and simple and config.policy.name == "constant" and "l2sp" not in config.regularizers


@final
class _StackedEncoder(nn.Module):
    """Applies R networks of the same architecture, each to its own block of tasks."""

    def __init__(self, networks: Sequence[nn.Module]) -> None:
        super().__init__()
        self.runs, self.network = len(networks), _stacked(networks)
        self._weights = dict(self.network.named_parameters())

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (R · B, N, width) inputs to their features. Padding rows are encoded too."""
        features = call_per_task(self.network, self._weights, inputs.reshape(self.runs, -1, inputs.shape[2]))
        return features.view(*inputs.shape[:2], -1)


def stack(metas: Sequence[MetaLearner]) -> MetaLearner:
    """Return one metalearner that takes R equal blocks of episodes and applies `metas[r]` to block r."""
    encoder = _StackedEncoder([getattr(meta.encoder, "network", nn.Sequential()) for meta in metas])
    policy = _stacked([meta.policy for meta in metas])
    return MetaLearner(encoder, metas[0].learner, metas[0].problem, policy)  # type: ignore[arg-type]


def _stacked(modules: Sequence[nn.Module]) -> nn.Module:
    """Return a copy of the first module in which each tensor is the stack of that tensor of all modules."""
    result, states = copy.deepcopy(modules[0]), [module.state_dict() for module in modules]
    for key, like in result.state_dict(keep_vars=True).items():
        path, _, name = key.rpartition(".")
        value = torch.stack([state[key] for state in states])
        setattr(result.get_submodule(path), name, nn.Parameter(value) if like.requires_grad else value)
    return result
