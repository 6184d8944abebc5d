"""Finding rows in a support, which holds them only as numbers.

Rows are placed as points whose coordinates are scaled so that rounding moves each by less than 1. Two rows
are the same if their points lie that close.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy  # loads its slow subpackages only once they are used

from taskwise.data.tables.cells import header_key
from taskwise.inference.support import Support
from taskwise.models.trained import Trained

_ROUNDING = 1e-6  # of a standardised cell, of a target's size, or of the span of the times
_NETWORK_ROUNDING = 1e-4  # of a text column's features, which depend slightly on their batch
_SAME_FEATURES = 0.01  # texts or images whose features agree to this share of their usual spread are the same


@dataclass(frozen=True)
class Description:
    """What is known of n rows. Whatever is None on either side is not compared.

    Attributes:
        tasks: Each row's position among the support's tasks, or −1 if its task is not there.
        times: As `Support.times` gives them.
        inputs: The encoded columns or, where the support keeps none, the encoder's features.
        marks: As in `Support`.
        targets: (n, targets) encoded.
        columns: The names of the columns that `inputs` has values for, unless it has them for all.
    """

    tasks: np.ndarray | None = None
    times: np.ndarray | None = None
    inputs: np.ndarray | None = None
    marks: np.ndarray | None = None
    targets: np.ndarray | None = None
    columns: list[str] | None = None

    @classmethod
    def of(cls, trained: Trained, support: Support) -> Self:
        """Describe the examples of a support in full."""
        inputs = support.columns if support.columns.shape[1] else support.rows.features
        return cls(
            support.tasks, support.times(trained), inputs, support.marks, support.codes[:, None].numpy()
        )

    def __getitem__(self, rows: np.ndarray) -> Self:
        arrays = {name: values[rows] for name, values in vars(self).items() if isinstance(values, np.ndarray)}
        return replace(self, **arrays)


def keys(trained: Trained, known: Description, sought: Description) -> tuple[np.ndarray, np.ndarray]:
    """Give the same rows the same key, on both sides. A known row that is like none sought gets −1."""
    ours, theirs = _points(trained, known, sought)
    distinct, places = np.unique(theirs, axis=0, return_inverse=True)
    tree = scipy.spatial.KDTree(distinct)
    links = tree.sparse_distance_matrix(tree, 1, p=np.inf, output_type="ndarray")
    graph = scipy.sparse.coo_array((np.ones(len(links)), (links["i"], links["j"])), (len(distinct),) * 2)
    groups = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
    nearest = tree.query(ours, p=np.inf, distance_upper_bound=1)[1]
    return np.append(groups, -1)[nearest], groups[places.ravel()]


def _points(trained: Trained, known: Description, sought: Description) -> list[np.ndarray]:
    count, blocks = len(known.inputs if known.inputs is not None else ()), []
    variables = trained.format.variables() if trained.likelihood.is_shared else []
    given = [variable for variable in variables if sought.columns is None or variable.name in sought.columns]
    if (tasks := _both(known.tasks, sought.tasks)) is not None:
        blocks.append(2 * tasks)
    if (times := _both(known.times, sought.times)) is not None:
        order = header_key(trained.config.data.order)
        units = [variable.unit or 0 for variable in variables if header_key(variable.name) == order]
        times = np.nan_to_num(times - np.nanmin(times), nan=-1e9)
        blocks.append(times / (_ROUNDING * (times.max() + 3 * sum(units)) or 1))
    if (inputs := _both(known.inputs, sought.inputs)) is not None and not variables:
        blocks.append(
            inputs / (_SAME_FEATURES * inputs.std(0).mean() + 10 * _ROUNDING * abs(inputs).max() or 1)
        )
    elif inputs is not None:
        for variable in given:
            cells = inputs[:, variable.span]
            rounding = _ROUNDING if variable.unit or variable.levels else _NETWORK_ROUNDING
            blocks.append(cells / (rounding * min(1000 * abs(cells).max(), 1) or 1))
    if (marks := _both(known.marks, sought.marks)) is not None and inputs is not None:
        named = [variable.name for variable in given]
        blocks.append(2 * marks[:, [variable.name in named for variable in variables if variable.levels]])
    if (targets := _both(known.targets, sought.targets)) is not None:  # compared by ratio; a failure is ∞
        blocks.append(
            np.arcsinh(1e20 * np.nan_to_num(targets, nan=-1e50, posinf=1e40, neginf=-1e40)) / _ROUNDING
        )
    return np.split(np.hstack(blocks), [count])


def _both(known: np.ndarray | None, sought: np.ndarray | None) -> np.ndarray | None:
    """Stack two arrays as one matrix, if both are there."""
    if known is None or sought is None:
        return None
    stacked = np.concatenate([known, sought]).astype(float)
    return stacked.reshape(len(stacked), np.prod(stacked.shape[1:], dtype=int))
