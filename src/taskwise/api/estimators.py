"""A run as a scikit-learn estimator: `fit` adapts it to the examples given."""

from contextlib import suppress
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from PIL import Image
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from taskwise.api.loading import as_run
from taskwise.api.run import Run
from taskwise.config import Config, EncoderConfig, Part
from taskwise.data.arrays.format import ArrayFormat
from taskwise.data.preprocessing import Preprocessing
from taskwise.data.tables.frames import is_frame, plain_frame
from taskwise.errors import TaskwiseError
from taskwise.inference.model import Model
from taskwise.inference.support import Support
from taskwise.likelihoods import NewClasses, Number
from taskwise.models.assembly import assemble
from taskwise.models.trained import Trained
from taskwise.scenarios import RandomRows

_TINY = 1e-300  # the least probability, so that logarithms and ratios stay finite


class _FewShot(BaseEstimator):
    model_: Model

    def __init__(self, run: Any = None, device: str = "auto") -> None:
        self.run = run
        self.device = device

    def _examples(self, X: Any, y: Any, classes: bool) -> tuple[Any, Any]:
        """Convert and check the arguments of `fit`, and remember the columns of `X`."""
        X, y = _as_inputs(X), _as_pandas(y)
        self._columns = X.columns if isinstance(X, pd.DataFrame) else None
        if self._is_numbers(X):
            X, y = validate_data(self, X, y, y_numeric=not classes, ensure_min_samples=1 + classes)
        if classes:
            check_classification_targets(y)
        return X, y

    def _adapt(self, run: Any, X: Any, y: Any, classes: bool) -> None:
        if run is None:
            untrained = _untrained(X.shape[1], None if classes else y)
            self.model_ = Model.of(untrained, Support.read(untrained, (X, y)))
        else:
            self.model_ = run.adapt((X, y))
        if hasattr(self.model_, "classes_") != classes:
            raise TaskwiseError(
                f"This run predicts {'numbers' if classes else 'classes'}. Use the other estimator."
            )

    def _opened_run(self) -> Any:
        return None if self.run is None else as_run(self.run, self.device)

    def _queries(self, X: Any) -> Any:
        """Convert and check inputs to predict. Their columns mean what they meant in `fit`."""
        check_is_fitted(self)
        X, columns = _as_inputs(X), self._columns
        if self.run is not None and columns is not None:
            if isinstance(X, pd.DataFrame) and X.columns.is_unique and set(X.columns) == set(columns):
                return X[columns]
            if isinstance(X, np.ndarray | list) and np.shape(X)[1:] == (len(columns),):
                return pd.DataFrame(X, columns=columns)
        return validate_data(self, X, reset=False) if self._is_numbers(X) else X

    def _is_numbers(self, X: Any) -> bool:
        """Whether `X` is a matrix for scikit-learn to check. A run checks all other inputs itself."""
        if self.run is None:
            return True
        if isinstance(X, pd.DataFrame) or isinstance(next(iter(X), None), Image.Image | str):
            return False
        return np.ndim(X) == 2


class FewShotClassifier(ClassifierMixin, _FewShot):
    """Classifies with a run, adapted to the few examples that `fit` is given.

    >>> FewShotClassifier().fit([[0.0], [0.1], [1.0], [1.1]], ["a", "a", "b", "b"]).predict([[0.9]]).tolist()
    ['b']

    A table's run has classes of its own, and `classes_` lists them all, even those that `y` lacks.
    Wrappers such as `cross_val_predict` and `StackingClassifier` replace the labels by 0, 1, 2... in
    sorted order. Such codes are matched to the run's classes, and `classes_` then lists the codes.

    Args:
        run: A `Run`, its folder, or a pretrained encoder's name. None is the baseline without any
            meta-learning: ridge on the inputs as they are.
        device: Where a folder or a name is loaded.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Adapt the run to the examples `X` and their labels `y`."""
        X, y = self._examples(X, y, classes=True)
        run = self._opened_run()
        prior = _shared_prior(run)
        if prior is not None and _are_codes(y, prior.classes_):
            self.classes_, self._outputs = _decoded(prior, X, y)
            self._adapt(
                run, X, prior.classes_[self._outputs[np.searchsorted(self.classes_, y)]], classes=True
            )
        else:
            self._adapt(run, X, y, classes=True)
            self.classes_, self._outputs = _as_spelled(self.model_.classes_, y)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict a label for each example in `X`."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give each example's probabilities, in the order of `classes_`."""
        inputs = self._queries(X)
        probabilities = self.model_.predict_proba(inputs)[:, self._outputs].astype(float).clip(_TINY)
        return probabilities / probabilities.sum(1, keepdims=True)


class FewShotRegressor(RegressorMixin, _FewShot):
    """Predicts numbers with a run, adapted to a few examples. Its arguments are `FewShotClassifier`'s.

    >>> FewShotRegressor().fit([[0.0], [1.0], [2.0]], [0.0, 1.0, 2.0]).predict_interval([[1.5]]).shape
    (1, 2)
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Adapt the run to the examples `X` and their targets `y`."""
        X, y = self._examples(X, y, classes=False)
        self._adapt(self._opened_run(), X, y, classes=False)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict a number for each example in `X`."""
        inputs = self._queries(X)
        return self.model_.predict(inputs)

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """Give (n, 2) bounds that hold the share `level` of the truths."""
        inputs = self._queries(X)
        return self.model_.predict_interval(inputs, level)


def _as_pandas(given: Any) -> Any:
    """Convert a frame or a series of any library to pandas, and return anything else unchanged."""
    if is_frame(given):
        return plain_frame(given)
    series = nw.from_native(given, series_only=True, pass_through=True)
    return series.to_pandas() if isinstance(series, nw.Series | pa.Array) else given


def _as_inputs(X: Any) -> Any:
    """As `_as_pandas`, but a series of numbers becomes a column, and an array of one text column a list."""
    X = _as_pandas(X)
    if isinstance(X, pd.Series) and pd.api.types.is_numeric_dtype(X):
        return X.to_numpy()[:, None]
    if isinstance(X, np.ndarray) and X.shape[1:] == (1,) and pd.api.types.infer_dtype(X[:, 0]) == "string":
        return X[:, 0].tolist()
    return X


def _shared_prior(run: Any) -> Model | None:
    """The run's model without any support, if the run has a fixed list of classes."""
    if isinstance(run, Run):
        with suppress(TaskwiseError):  # where each task brings its own classes, there is no such model
            prior = run.adapt()
            return prior if hasattr(prior, "classes_") else None
    return None


def _are_codes(y: Any, classes: np.ndarray) -> bool:
    """Whether `y` may be what `LabelEncoder` made of these classes, and that would have changed them."""
    if not isinstance(y, np.ndarray) or y.dtype.kind not in "iu" or y.ndim != 1 or not len(y):
        return False
    unchanged = list(map(str, classes)) == list(map(str, range(len(classes))))
    return not unchanged and y.min() >= 0 and y.max() < len(classes)


def _decoded(prior: Model, X: Any, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Match label codes to the prior's classes. Return the codes, and the position of each one's class.

    Codes keep the order of the classes, but skip any class that the wrapper never saw. So code c stands for
    the class at c + skipped(c), where skipped never falls as c rises. Where the largest code is the last
    class's position, nothing was skipped. Otherwise dynamic programming finds the skips under which the
    prior gives `y` the highest likelihood.
    """
    names, seen = list(map(str, prior.classes_)), np.unique(y)
    if all(str(code) in names for code in seen):
        # These may as well be labels, such as ratings of 1 and 2. Listing only them is right either way.
        return seen, np.array([names.index(str(code)) for code in seen])
    codes = np.arange(y.max() + 1)
    choices = len(names) - len(codes) + 1
    if choices == 1:
        return codes, codes
    logs = np.log(prior.predict_proba(X).astype(float).clip(_TINY))
    best = np.array([logs[y == code, code : code + choices].sum(0) for code in codes])
    for code in codes[1:]:
        best[code] += np.maximum.accumulate(best[code - 1])
    skipped = [choices - 1]
    for totals in best[::-1]:
        skipped.append(int(totals[: skipped[-1] + 1].argmax()))
    return codes, codes + skipped[:0:-1]


def _as_spelled(classes: np.ndarray, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Sort a model's classes as `y` spells them, "Top" for "top". Return them and their old positions."""
    if classes.dtype.kind != "U":
        return classes, np.arange(len(classes))
    given = [label for label in pd.unique(np.ravel(y)) if isinstance(label, str) and label not in classes]
    spellings = {label.strip().casefold(): label for label in given}
    return np.unique([spellings.get(label.casefold(), label) for label in classes], return_index=True)


def _untrained(features: int, numbers: np.ndarray | None) -> Trained:
    learner = Part.model_validate({"name": "ridge", "intercept": True})
    config = Config(encoder=EncoderConfig(name="identity"), learner=learner)
    targets = NewClasses() if numbers is None else Number.fit(numbers, None, numbers, config.data)
    preprocessing = Preprocessing(inputs=ArrayFormat(shape=(features,)), targets=targets)
    return Trained(config, preprocessing, RandomRows(), assemble(config, (features,), targets.outputs))
