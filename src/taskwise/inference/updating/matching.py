"""Finding rows in a support, which holds them only as numbers.

Rows are placed as points whose coordinates are scaled so that rounding moves each by less than 1. Two rows
are the same if their points lie that close.
"""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np
import scipy  # loads its slow subpackages only once they are used
from torch import Tensor

from taskwise.data.rows import Rows
from taskwise.data.tables.cells import header_key
from taskwise.data.variables import Variable
from taskwise.inference.new_categories import category_marks
from taskwise.inference.support import Support, encoded_times
from taskwise.models.trained import Trained

_ROUNDING = 1e-6  # of a standardised cell, of a target's size, or of the span of the times
_NOWHERE = -1e50  # stands for a value that is missing
_TEXT_ROUNDING = 1e-4  # of a text column's features, which depend slightly on their batch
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
        targets = support.codes[:, None].numpy()
        return cls(support.tasks, support.times(trained), inputs, support.marks, targets)

    def with_inputs(
        self, trained: Trained, support: Support, read: Any, rows: Rows, features: Tensor
    ) -> Self:
        """Add inputs in the form in which the support holds its own. `rows` encodes what was `read`."""
        times, marks = rows.times, category_marks(trained.format, read, rows.features)
        if times is not None and support.rows.times is None:
            times = encoded_times(trained, rows.features)
        inputs = rows.features if support.columns.shape[1] else features.numpy()
        return replace(self, times=times, inputs=inputs, marks=marks)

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
    """Return the known rows' points and the sought ones', with a coordinate for all that both sides have."""
    assert known.inputs is not None
    variables, blocks = trained.format.variables() if trained.likelihood.is_shared else [], []
    is_stated = [sought.columns is None or variable.name in sought.columns for variable in variables]
    if (tasks := _both(known.tasks, sought.tasks)) is not None:
        blocks.append(2 * tasks)
    if (times := _both(known.times, sought.times)) is not None:
        times = times / _time_rounding(trained, times[: len(known.inputs)])
        blocks.append(np.nan_to_num(times, nan=_NOWHERE))
    if (inputs := _both(known.inputs, sought.inputs)) is not None:
        blocks += [_cells(variable, inputs) for variable in compress(variables, is_stated)]
        if not variables:
            rounding = _SAME_FEATURES * inputs.std(0).mean() + 10 * _ROUNDING * abs(inputs).max()
            blocks.append(inputs / (rounding or 1))
        if (marks := _both(known.marks, sought.marks)) is not None:
            blocks.append(2 * marks[:, list(compress(is_stated, (v.levels for v in variables)))])
    if (targets := _both(known.targets, sought.targets)) is not None:
        finite = np.nan_to_num(targets, nan=_NOWHERE, posinf=1e40, neginf=-1e40)  # a failed trial's is not
        blocks.append(np.arcsinh(1e20 * finite) / _ROUNDING)  # as with a logarithm, their ratios count
    return np.split(np.hstack(blocks), [len(known.inputs)])


def _cells(variable: Variable, inputs: np.ndarray) -> np.ndarray:
    """Scale one column's features. An array's are not standardised, and may all be tiny."""
    cells, rounding = (
        inputs[:, variable.span],
        _ROUNDING if variable.unit or variable.levels else _TEXT_ROUNDING,
    )
    return cells / (rounding * min(1000 * abs(cells).max(), 1) or 1)


def _time_rounding(trained: Trained, times: np.ndarray) -> float:
    """Times are exact, except that a model of an older run may have had them through single precision."""
    if trained.profile is not None:
        return 1e-13 * abs(times).max() or 1e-13
    order = header_key(trained.config.data.order)
    deviation = sum(v.unit or 0 for v in trained.format.variables() if header_key(v.name) == order)
    return _ROUNDING * (np.ptp(times) + 3 * deviation) or _ROUNDING


def _both(known: np.ndarray | None, sought: np.ndarray | None) -> np.ndarray | None:
    """Stack two arrays as one matrix, if both are there."""
    if known is None or sought is None:
        return None
    stacked = np.concatenate([known, sought]).astype(float)
    return stacked.reshape(len(stacked), np.prod(stacked.shape[1:], dtype=int))
