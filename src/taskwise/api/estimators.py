"""A run as a scikit-learn estimator: `fit` adapts it to the examples given."""

from typing import Any, Self

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from taskwise.api.loading import as_run
from taskwise.config import Config, EncoderConfig, Part
from taskwise.data.arrays.format import ArrayFormat
from taskwise.data.preprocessing import Preprocessing
from taskwise.data.targets import Targets
from taskwise.errors import TaskwiseError
from taskwise.inference.model import Model
from taskwise.inference.support import Support
from taskwise.models.assembly import assemble
from taskwise.models.trained import Trained


class _FewShot(BaseEstimator):
    model_: Model

    def __init__(self, run: Any = None, device: str = "auto") -> None:
        self.run = run
        self.device = device

    def predict(self, X: Any) -> np.ndarray:
        """Predict a label or a number for each example in `X`."""
        inputs = self._queries(X)
        return self.model_.predict(inputs)

    def _adapt(self, X: Any, y: Any, classes: bool) -> None:
        if self._is_numbers(X):
            X, y = validate_data(self, X, y, y_numeric=not classes, ensure_min_samples=1 + classes)
        if classes:
            check_classification_targets(y)
        if self.run is None:
            untrained = _untrained(X.shape[1], None if classes else y)
            self.model_ = Model.of(untrained, Support.read(untrained, (X, y)))
        else:
            self.model_ = as_run(self.run, self.device).adapt((X, y))
        if hasattr(self.model_, "classes_") != classes:
            raise TaskwiseError(
                f"This run predicts {'numbers' if classes else 'classes'}. Use the other estimator."
            )

    def _queries(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, reset=False) if self._is_numbers(X) else X

    def _is_numbers(self, X: Any) -> bool:
        """A run reads tables, images and arrays of more dimensions itself."""
        if self.run is None:
            return True
        return (
            not isinstance(X, pd.DataFrame) and not isinstance(next(iter(X)), Image.Image) and np.ndim(X) == 2
        )


class FewShotClassifier(ClassifierMixin, _FewShot):
    """Classifies with a run, adapted to the few examples that `fit` is given.

    >>> FewShotClassifier().fit([[0.0], [0.1], [1.0], [1.1]], ["a", "a", "b", "b"]).predict([[0.9]]).tolist()
    ['b']

    Args:
        run: A `Run`, its folder, or a pretrained encoder's name. None is the baseline without any
            meta-learning: ridge on the inputs as they are.
        device: Where a folder or a name is loaded.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Adapt the run to the examples `X` and their labels `y`."""
        self._adapt(X, y, classes=True)
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give each example's probabilities, in the order of `classes_`."""
        inputs = self._queries(X)
        return self.model_.predict_proba(inputs)


class FewShotRegressor(RegressorMixin, _FewShot):
    """Predicts numbers with a run, adapted to a few examples. Its arguments are `FewShotClassifier`'s.

    >>> FewShotRegressor().fit([[0.0], [1.0], [2.0]], [0.0, 1.0, 2.0]).predict_interval([[1.5]]).shape
    (1, 2)
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Adapt the run to the examples `X` and their targets `y`."""
        self._adapt(X, y, classes=False)
        return self

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """Give (n, 2) bounds that hold the share `level` of the truths."""
        inputs = self._queries(X)
        return self.model_.predict_interval(inputs, level)


def _untrained(features: int, numbers: np.ndarray | None) -> Trained:
    learner = Part.model_validate({"name": "ridge", "intercept": True})
    config = Config(encoder=EncoderConfig(name="identity"), learner=learner)
    targets = Targets(classes=[]) if numbers is None else Targets.of_numbers(numbers.astype(float))
    preprocessing = Preprocessing(inputs=ArrayFormat(shape=(features,)), targets=targets)
    return Trained(config, preprocessing, assemble(config, (features,), targets.outputs))
