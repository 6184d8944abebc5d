"""Learners that predict from every beginning of a support for the price of one fit."""

from abc import abstractmethod

from torch import Tensor

from taskwise.episodes import Examples
from taskwise.learners.base import ClosedFormLearner
from taskwise.learners.hyperparameters import Psi
from taskwise.learners.prediction import Prediction


class NestedLearner(ClosedFormLearner):
    """One episode can train such a learner for supports of every size, from none to many."""

    @abstractmethod
    def nested(self, examples: Examples, psi: Psi, given: Tensor) -> Prediction:
        """(B, N, S) predictions: of every example, from each of S supports.

        Args:
            examples: N examples of each of B tasks.
            psi: The hyperparameters, which must not depend on the examples.
            given: (N, S) true where an example is in that support. Each support is the first so many
                examples, and what is predicted for those themselves means nothing.
        """


def support_sizes(most: int) -> list[int]:
    """0, 1, 2, 3, 5, 8 and so on up to `most`: each further example matters less than the last."""
    sizes = [0, 1, 2]
    while sizes[-1] < most:
        sizes.append(sizes[-1] + sizes[-2])
    return [size for size in sizes if size < most] + [most]
