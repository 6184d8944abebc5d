"""Learners that predict from several prefixes of a support set for the cost of one fit."""

from abc import abstractmethod

from torch import Tensor

from taskwise.episodes import Examples
from taskwise.learners.base import ClosedFormLearner
from taskwise.learners.hyperparameters import Psi
from taskwise.likelihoods.prediction import Prediction


class NestedLearner(ClosedFormLearner):
    """A learner that fits nested supports together, so one episode trains it for every support size."""

    @abstractmethod
    def nested(self, examples: Examples, psi: Psi, given: Tensor) -> Prediction:
        """Predict each of N examples from each of S supports, giving means and spreads for (B, N, S).

        Args:
            examples: N examples of each of B tasks.
            psi: The hyperparameters, which must not depend on the examples.
            given: An (N, S) mask, true where example n is in support s. Each support is a prefix of the
                examples. Predictions for the examples inside a support are meaningless.
        """


def support_sizes(most: int) -> list[int]:
    """Return the sizes 0, 1, 2, 3, 5, 8, ... that are below `most`, followed by `most`.

    The gaps widen because each further example changes the predictions less than the one before.
    """
    sizes = [0, 1, 2]
    while sizes[-1] < most:
        sizes.append(sizes[-1] + sizes[-2])
    return [size for size in sizes if size < most] + [most]
