"""The same hyperparameters for every task."""

from typing import final

import torch
from torch import Tensor, nn

from taskwise.episodes import Examples
from taskwise.errors import unknown
from taskwise.learners import Problem
from taskwise.learners.hyperparameters import Hyperparameter, Psi
from taskwise.policies.base import Policy


@final
class Constant(Policy):
    """Meta-learns one value of each hyperparameter for all tasks. Positive ones are learned as logarithms.

    Args:
        learn: The hyperparameters to meta-learn, while the others keep their defaults. By default, all that
            are declared as learned. A name such as `start` covers every name that begins `start.`.
    """

    reads_support = False

    def __init__(
        self, declared: dict[str, Hyperparameter], problem: Problem, learn: list[str] | None = None
    ) -> None:
        super().__init__()
        self.declared = declared
        groups = dict.fromkeys(name.split(".")[0] for name in declared)
        for name in learn or ():
            if name not in groups:
                raise unknown("hyperparameter", name, groups)
        for name, spec in declared.items():
            value = spec.initial().log() if spec.positive else spec.initial()
            learned = spec.learned if learn is None else name.split(".")[0] in learn
            if learned and not spec.per_example:
                self.register_parameter(_attribute_name(name), nn.Parameter(value))
            else:
                self.register_buffer(_attribute_name(name), value)

    def forward(self, support: Examples) -> Psi:
        """Return the shared values, repeated for each task.

        In a stack of R runs (see `training.stack`), each tensor has a leading run dimension, and run r's
        value goes to the r-th of R equal blocks of tasks.
        """
        psi = {}
        for name, spec in self.declared.items():
            value = self.stored(name).exp() if spec.positive else self.stored(name)
            if value.ndim == torch.as_tensor(spec.default).ndim:
                value = value.expand(len(support), *value.shape)
            elif len(value) < len(support):
                value = value.repeat_interleave(len(support) // len(value), 0)
            psi[name] = value[:, None].expand(support.mask.shape) if spec.per_example else value
        return psi

    def stored(self, name: str) -> Tensor:
        """Return the tensor that holds the hyperparameter `name`, or its logarithm if it is positive."""
        return getattr(self, _attribute_name(name))


def _attribute_name(name: str) -> str:
    """Return an attribute name for a hyperparameter that has no dot and cannot clash with a module's own."""
    return "psi/" + name.replace(".", "/")
