"""How a learner declares the hyperparameters ψ that a policy may set."""

from dataclasses import dataclass

import torch
from torch import Tensor

Psi = dict[str, Tensor]
"""Hyperparameters by name. Each has a leading task dimension."""


@dataclass(frozen=True)
class Hyperparameter:
    """The declaration of one hyperparameter: its starting value, and how a policy may change it.

    >>> penalty = Hyperparameter(1.0)  # psi["penalty"] is (tasks,)
    >>> gates = Hyperparameter(torch.ones(40))  # (tasks, 40)
    >>> weights = Hyperparameter(1.0, per_example=True)  # (tasks, examples)

    Attributes:
        default: The value that meta-training starts from. Its shape is the shape for one task.
        positive: Whether the value is a scale, changed by factors. Otherwise it is changed by offsets.
        learned: Whether meta-training moves the value that all tasks share.
        reach: How far a conditional policy may move one task's value from the shared one: by a factor of
            up to `exp(reach)`, or an offset of up to `reach`. At 0 it is the same for every task.
        per_example: Whether each support example has its own value. Its shared value is never learned.
    """

    default: float | Tensor
    positive: bool = True
    learned: bool = True
    reach: float = 3.0
    per_example: bool = False

    def initial(self) -> Tensor:
        """Return the default as a new floating-point tensor."""
        value = torch.as_tensor(self.default).detach().clone()
        return value if value.is_floating_point() else value.float()

    def moved(self, value: Tensor, change: Tensor) -> Tensor:
        """Return `value · exp(change)` for a positive hyperparameter, and `value + change` for any other."""
        return value * change.exp() if self.positive else value + change


def fixed(value: float | Tensor) -> Hyperparameter:
    """Declare a hyperparameter that no policy changes. A regularizer may replace the declaration."""
    return Hyperparameter(value, positive=False, learned=False, reach=0.0)


EXAMPLE_WEIGHTS = Hyperparameter(1.0, per_example=True, reach=4.0)
"""The weight of each support example in the inner loss, which learners declare as `weights`.

`adapt` reads these weights to report which examples the policy distrusts.
"""
