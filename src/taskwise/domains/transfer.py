"""A target whose classes are new: an SVM or nearest neighbours on frozen features (Shu, section 7.2.2)."""

import warnings

import numpy as np
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from taskwise.compute.randomness import generator

_COSTS = [1, 10, 100, 1000]
_GRID = [{"kernel": ["linear"], "C": _COSTS}, {"kernel": ["rbf"], "C": _COSTS, "gamma": [1e-3, 1e-4]}]


def classify(kind: str, features: np.ndarray, labels: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """The SVM is chosen for macro precision in up to 3 folds, on the Feature-Critic code's grid."""
    fewest = int(np.unique_counts(labels).counts.min())
    if kind == "knn":
        model = KNeighborsClassifier(min(5, fewest), metric="cosine")
    elif fewest < 2:
        model = SVC(kernel="linear")
    else:
        model = GridSearchCV(SVC(), _GRID, scoring="precision_macro", cv=min(3, fewest))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of classes that a fold never predicts
        return model.fit(features, labels).predict(queries)


def few_of_each(labels: np.ndarray, shots: int, draw: int) -> np.ndarray:
    """The positions of `shots` examples of each class, in the draw of this number."""
    order = generator("target shots", shots, draw).permutation(len(labels))
    return np.concatenate([order[labels[order] == label][:shots] for label in np.unique(labels)])
