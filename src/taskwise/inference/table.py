"""A table of answers, in the user's labels and units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from taskwise.data.base import Encoded, Queries
from taskwise.data.targets import Targets
from taskwise.inference.answering import Answerer
from taskwise.uncertainty.regions import Intervals, Sets

Columns = dict[str, np.ndarray]

NONE_OF_THESE = "none of these"


@dataclass(frozen=True)
class Layout:
    """Which columns a table of answers has. The attributes are as for `Model.predict_table`."""

    levels: Sequence[float] = (0.9,)
    sets: bool = False
    abstain: bool = False
    probabilities: bool = False


def answer_table(
    answerer: Answerer, queries: Queries, encoded: Encoded, tasks: np.ndarray, layout: Layout
) -> pd.DataFrame:
    """A row for each query, in order: what stands for it, and the answer of the task at its position."""
    (first, *further), targets = layout.levels, answerer.trained.targets
    answers = answerer.answer(encoded, tasks)
    result = answerer.region(answers, first)
    table = pd.DataFrame(point_columns(result, targets) | region_columns(result, targets, layout.sets))
    if layout.abstain:
        strange = (answers.distances > answerer.limits(tasks, first).distance).numpy()
        table["prediction"] = table["prediction"].astype(object).mask(strange, NONE_OF_THESE)
        table.loc[strange, "confidence"] = np.nan
    if encoded.unreadable:
        causes = {row: f"unreadable: {why}" for row, why in encoded.unreadable.items()}
        table = table.astype({"prediction": object}).assign(problem=pd.Series(causes))
    added = _probability_columns(result, targets) if layout.probabilities else {}
    for level in further:
        columns = region_columns(answerer.region(answers, level), targets, layout.sets)
        added |= {f"{name}_{100 * level:g}": values for name, values in columns.items()}
    table = pd.concat([table, pd.DataFrame(added, table.index)], axis=1)
    if encoded.unreadable:
        table.loc[list(encoded.unreadable), table.columns != "problem"] = np.nan
    shown = queries.shown.rename(columns={name: f"input_{name}" for name in table.columns})
    return pd.concat([shown, table.set_axis(shown.index)], axis=1)


def point_columns(result: Intervals | Sets, targets: Targets) -> Columns:
    """Each query's `prediction`, and for classes the `confidence` in it."""
    if isinstance(result, Intervals):
        return {"prediction": result.expected.numpy()}
    labels = targets.labels()[result.logits.argmax(1).numpy()]
    return {"prediction": labels, "confidence": result.probabilities.amax(1).numpy()}


def region_columns(result: Intervals | Sets, targets: Targets, sets: bool) -> Columns:
    """The `lower` and `upper` bounds of numbers or, if `sets` are wanted, the `set` of classes."""
    if isinstance(result, Intervals):
        return {"lower": result.lower.numpy(), "upper": result.upper.numpy()}
    if not sets:
        return {}
    labels = targets.labels()
    distinct, which = np.unique(result.members.numpy(), return_inverse=True, axis=0)
    return {"set": np.array(["|".join(map(str, labels[members])) for members in distinct])[which.ravel()]}


def _probability_columns(result: Intervals | Sets, targets: Targets) -> Columns:
    assert isinstance(result, Sets)
    by_class = zip(targets.labels(), result.probabilities.numpy().T, strict=True)
    return {f"probability_{label}": values for label, values in by_class}
