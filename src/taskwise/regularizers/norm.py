"""Norm: keep each task's head small (Shu, section 5.3 (ii))."""

from pydantic import NonNegativeFloat

from taskwise.errors import TaskwiseError
from taskwise.learners.hyperparameters import Hyperparameter, fixed


def with_norm(
    declared: dict[str, Hyperparameter], weight: NonNegativeFloat = 1.0
) -> dict[str, Hyperparameter]:
    """Return a learner's declarations with `norm` set to `weight`.

    The learner then adds `weight · ‖head‖²` to its mean support loss, in training and at test time.
    """
    if "norm" not in declared:
        raise TaskwiseError(
            "The norm regularizer adds to a learner's inner objective, and this learner has no such term. "
            "Use it with ridge, logistic, bilevel or maml."
        )
    return declared | {"norm": fixed(weight)}
