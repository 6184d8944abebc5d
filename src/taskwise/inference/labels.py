"""Reading the labels of later rows, some of which may lack one or have one that the model does not know."""

import os
from typing import Any

import numpy as np
import pandas as pd

from taskwise.data.collection import Collection
from taskwise.data.reading import read
from taskwise.data.tables.cells import as_text, is_typed
from taskwise.data.tables.collect import from_table
from taskwise.data.tables.format import TableFormat
from taskwise.data.tables.headers import Headers
from taskwise.errors import quietly
from taskwise.likelihoods import Likelihood
from taskwise.likelihoods.number import Numeric
from taskwise.models.trained import Trained


def is_labelled_tuple(given: Any) -> bool:
    """Whether this is `(inputs, labels)` with perhaps `tasks`, and not a few texts or paths."""
    return isinstance(given, tuple) and len(given) in (2, 3) and not isinstance(given[0], str | os.PathLike)


def read_labelled(trained: Trained, given: Any) -> Collection:
    """Read labelled examples in any form that `fit` takes, as this model's training data was spelled."""
    config = trained.config.data
    return read(
        given, trained.reading(target=config.target or "y", task=config.task or "task"), training=False
    )


def are_labelled(trained: Trained, table: pd.DataFrame) -> np.ndarray:
    """Say which rows of a table have a target. Among trials all do, as an empty score is a failure."""
    config = trained.config.data
    if (header := Headers(table).find(config.target)) is None:
        return np.zeros(len(table), bool)
    if is_typed(cells := table[header]):
        filled = cells.notna()
    else:  # "none" may name a class
        is_none = (
            as_text(cells, keep_words=True).str.lower().isin(["none"] if trained.likelihood.classes else [])
        )
        filled = as_text(cells).notna() | is_none
    return filled.to_numpy() | (config.goal is not None)


def labels_in(trained: Trained, table: pd.DataFrame) -> pd.Series:
    """Read a table's filled targets as a support's are read, wild ones included, by their rows' positions."""
    if not (filled := are_labelled(trained, table)).any():
        return pd.Series([], dtype=float)
    form, problem = trained.format, "classification" if trained.likelihood.classes else "regression"
    reading = trained.reading(task=None, order=None, problem=problem)
    training = form._training if isinstance(form, TableFormat) else None
    with quietly():
        data = from_table(table.reset_index(drop=True)[filled], reading, training=False, trained=training)
    return pd.Series(data.labels, data.inputs.index)


def codes_of(likelihood: Likelihood, labels: np.ndarray) -> np.ndarray:
    """Encode labels, and also numbers that the model takes for impossible. An unknown class gets −1."""
    if isinstance(likelihood, Numeric):
        return Numeric.encode(likelihood, labels)
    exact = {label: code for code, label in enumerate(likelihood.classes or [])}
    loose = {str(label).strip().casefold(): code for label, code in exact.items()}
    places, distinct = pd.factorize(labels)
    codes = [exact.get(label, loose.get(str(label).strip().casefold(), -1)) for label in distinct]
    return np.array(codes, int)[places]
