"""Classifying a target domain's new classes from frozen features (Shu, section 7.2.2)."""

import warnings

import numpy as np
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from taskwise.compute.randomness import generator

_COSTS = [1, 10, 100, 1000]
_GRID = [{"kernel": ["linear"], "C": _COSTS}, {"kernel": ["rbf"], "C": _COSTS, "gamma": [1e-3, 1e-4]}]


def classify(kind: str, features: np.ndarray, labels: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Fit an `svm` or `knn` classifier to the features and labels, and return its labels for the queries.

    The SVM's kernel and cost are chosen by macro precision in up to three folds, from the grid of the
    Feature-Critic code. If a class has only one example, a linear SVM is used without a search.
    """
    fewest = int(np.unique_counts(labels).counts.min())
    if kind == "knn":
        model = KNeighborsClassifier(min(5, fewest), metric="cosine")
    elif fewest < 2:
        model = SVC(kernel="linear")
    else:
        model = GridSearchCV(SVC(), _GRID, scoring="precision_macro", cv=min(3, fewest))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # precision warns when a fold never predicts a class
        return model.fit(features, labels).predict(queries)


def few_of_each(labels: np.ndarray, shots: int, draw: int) -> np.ndarray:
    """Return the indices of `shots` random examples of each class. `draw` numbers the random draw."""
    order = generator("target shots", shots, draw).permutation(len(labels))
    return np.concatenate([order[labels[order] == label][:shots] for label in np.unique(labels)])
