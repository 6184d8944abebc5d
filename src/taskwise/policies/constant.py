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
    """Meta-learns one value of each hyperparameter. Positive ones are learned as logarithms.

    Args:
        learn: The names to meta-learn; the others stay at their defaults. By default, all that are
            declared as learned. `start` stands for every name that begins with `start.`.
    """

    reads_support = False

    def __init__(
        self, declared: dict[str, Hyperparameter], problem: Problem, learn: list[str] | None = None
    ) -> None:
        super().__init__()
        self.declared = declared
        families = dict.fromkeys(name.split(".")[0] for name in declared)
        for name in learn or ():
            if name not in families:
                raise unknown("hyperparameter", name, families)
        for name, spec in declared.items():
            value = spec.initial().log() if spec.positive else spec.initial()
            learned = spec.learned if learn is None else name.split(".")[0] in learn
            if learned and not spec.per_example:
                self.register_parameter(_slot(name), nn.Parameter(value))
            else:
                self.register_buffer(_slot(name), value)

    def forward(self, support: Examples) -> Psi:
        """A stacked copy, whose tensors lead with R runs, serves R equal blocks of tasks."""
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
        """The tensor that holds the hyperparameter `name`."""
        return getattr(self, _slot(name))


def _slot(name: str) -> str:
    """Module attributes cannot hold dots, and must not collide with a module's own."""
    return "psi/" + name.replace(".", "/")
