"""scikit-learn's logistic regression, in the same words for all of its releases."""

from typing import Self, final

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression


@final
class PlainLogistic(ClassifierMixin, BaseEstimator):
    """Minimises the summed cross-entropy plus `penalty / 2` times the squared weights.

    scikit-learn is replacing its `C` by another argument. Weighing every example by C is the same problem.

    Args:
        penalty: The inverse of that C.
    """

    def __init__(self, penalty: float = 1.0) -> None:
        self.penalty = penalty

    def fit(self, inputs: np.ndarray, labels: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        """Fit the (n, d) `inputs` to their n `labels`."""
        weights = np.ones(len(labels)) if sample_weight is None else sample_weight
        self.model_ = LogisticRegression().fit(inputs, labels, weights / self.penalty)
        self.classes_ = self.model_.classes_
        return self

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """The likeliest label of each of the `inputs`."""
        return self.model_.predict(inputs)

    def predict_proba(self, inputs: np.ndarray) -> np.ndarray:
        """The probabilities of the `inputs`, with a column for each of `classes_`."""
        return self.model_.predict_proba(inputs)
