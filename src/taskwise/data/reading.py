"""Reading whatever a user passes as data, into a collection of examples or a synthetic family."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.utils.data import Dataset

from taskwise.config import DataConfig
from taskwise.data.arrays.datasets import as_tuple
from taskwise.data.benchmarks import locate
from taskwise.data.collection import Collection
from taskwise.data.formats import FORMATS, digest, format_of, name_of
from taskwise.data.later import LaterConfig
from taskwise.data.pool import FamilyPool
from taskwise.data.tables.frames import is_frame, plain_frame
from taskwise.data.tables.headers import named_columns
from taskwise.data.tables.weights import with_weights
from taskwise.data.wild import are_codes, input_columns, warn_of_wild, wild_values
from taskwise.episodes import FAMILIES
from taskwise.errors import TaskwiseError, listing, warn
from taskwise.likelihoods import Number, Ranks
from taskwise.likelihoods.number import Numeric

Data = Collection | FamilyPool


def is_family(given: object) -> bool:
    """Whether this is the name of a synthetic family."""
    return isinstance(given, str) and given in FAMILIES


def fingerprint(data: Data) -> str:
    """Return what a run stores to recognise its data. A family never changes, so its name will do."""
    return data.name if isinstance(data, FamilyPool) else digest(data)


def read_data(given: Any, config: DataConfig, training: bool = True) -> Data:
    """Read labelled examples as `read` does, or look up the synthetic family of this name."""
    return FamilyPool(given) if is_family(given) else read(given, config, training)


def read(given: Any, config: DataConfig, training: bool = True) -> Collection:
    """Read labelled examples with the first format that knows them, and deal with their wild values.

    Args:
        given: A path, a benchmark's name, a DataFrame, a PyTorch data set, or `(inputs, labels[, tasks])`.
        config: The settings for reading.
        training: Whether these are training data. Other data may lack what only training needs.
    """
    if isinstance(given, Collection):
        return given
    if isinstance(given, Dataset):
        given = as_tuple(given)
    if isinstance(given, str | os.PathLike):
        given = locate(given)
    elif is_frame(given):
        given = plain_frame(given, named_columns(config))
    elif isinstance(given, tuple) and given and is_frame(given[0]):
        given = (plain_frame(given[0]), *given[1:])
    if not isinstance(given, tuple) or len(given) in (2, 3):
        for kind in FORMATS.values():
            if (data := kind.read(given, config, training)) is not None:
                if training:
                    _warn_of_idle_settings(data, config)
                weighted = with_weights(data, config)
                tamed = replace(weighted, inputs=format_of(data).tamed(weighted, config))
                return replace(_without_wild_targets(tamed, config), as_read=data)
    raise TaskwiseError(
        f"Cannot read a {type(given).__name__} as data. Pass a path, a DataFrame, a Dataset, or a tuple "
        "(inputs, labels)."
    )


def _warn_of_idle_settings(data: Collection, config: DataConfig) -> None:
    if idle := [name for name in format_of(data).ignores if getattr(config, name) not in (None, [])]:
        warn(f"Ignored the settings that mean nothing for {format_of(data).wanted}: {listing(idle, 8)}.")


def _without_wild_targets(data: Collection, config: DataConfig) -> Collection:
    """Leave out the rows of a regression whose target is a code or a slip.

    A support has too few rows to show what is ordinary, so the scale of the training targets counts too.
    """
    usual: tuple[float, ...] = ()
    extremes: tuple[float, ...] = ()
    if isinstance(config, LaterConfig):
        is_measured = isinstance(known := config.targets, Numeric) and known.is_comparable
        if isinstance(known, Numeric):
            usual, extremes = tuple(known.decode(torch.tensor([-3.0, 3.0])).tolist()), known.extremes
    else:
        question = data.labels, data.tasks, config
        is_measured = data.tasks is not None and Number.claims(*question) and not Ranks.claims(*question)
    if config.keep_wild or not is_measured or data.labels.dtype.kind not in "iuf":
        return data
    wild = wild_values(data.labels, data.tasks, usual, input_columns(data))
    if extremes:  # a peak of a size that training kept is no slip, though the support holds only one
        low, high = extremes
        wild &= are_codes(data.labels, *usual) | (np.abs(data.labels - (low + high) / 2) > 1.5 * (high - low))
    if not wild.any():
        return data
    cells = pd.Series(data.labels[wild], [name_of(data, row) for row in np.flatnonzero(wild).tolist()])
    warn_of_wild(
        f"Column {config.target!r}" if config.target else "The target", cells, "Those rows are left out."
    )
    if wild.all():
        raise TaskwiseError("Every target is a code for a missing value. Give rows that have one.")
    return data[np.flatnonzero(~wild)]
