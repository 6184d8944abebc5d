"""A table of answers, in the user's labels and units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from taskwise.data.base import Queries
from taskwise.data.rows import Rows
from taskwise.inference.answering import Answerer
from taskwise.likelihoods import Likelihood
from taskwise.likelihoods.distribution import LEVEL, ClassDistribution, Distribution, NumberDistribution

Columns = dict[str, np.ndarray]
NONE_OF_THESE = "none of these"


@dataclass(frozen=True)
class Layout:
    """Which columns a table of answers has. The attributes are as for `Model.predict_table`."""

    levels: Sequence[float] = (LEVEL,)
    sets: bool = False
    abstain: bool = False
    probabilities: bool = False


def answer_table(answerer: Answerer, queries: Queries, rows: Rows, layout: Layout) -> pd.DataFrame:
    """Return a row for each query, in order: what stands for it, and its answer or its `problem`."""
    (first, *further), likelihood = layout.levels, answerer.trained.likelihood
    answers = answerer.answer(rows)
    answer, added = answers.distribution, {}
    table = pd.DataFrame(
        point_columns(answer, likelihood) | region_columns(answer, likelihood, first, layout.sets)
    )
    if layout.abstain and isinstance(answer, ClassDistribution):
        strange = answer.abstains(answers.strangeness, first).numpy()
        table["prediction"] = table["prediction"].astype(object).mask(strange, NONE_OF_THESE)
        table.loc[strange, "confidence"] = np.nan
    if rows.problems:
        table = table.astype({"prediction": object if likelihood.classes else float})
        table["problem"] = pd.Series(rows.problems)
    if layout.probabilities:
        by_class = zip(likelihood.labels(), answer.mean.numpy().T, strict=True)
        added = {f"probability_{label}": values for label, values in by_class}
    for level in further:
        columns = region_columns(answer, likelihood, level, layout.sets)
        added |= {f"{name}_{100 * level:g}": values for name, values in columns.items()}
    table = pd.concat([table, pd.DataFrame(added, table.index)], axis=1)
    if rows.problems:
        table.loc[list(rows.problems), table.columns != "problem"] = np.nan
    shown = queries.shown.rename(columns={name: f"input_{name}" for name in table.columns})
    return pd.concat([shown, table.set_axis(shown.index)], axis=1)


def point_columns(answer: Distribution, likelihood: Likelihood) -> Columns:
    """Return each query's `prediction`, and for classes the `confidence` in it."""
    if isinstance(answer, NumberDistribution):
        return {"prediction": answer.mean.numpy()}
    labels = likelihood.labels()[answer.logits.argmax(1).numpy()]
    return {"prediction": labels, "confidence": answer.mean.amax(1).numpy()}


def region_columns(
    answer: Distribution, likelihood: Likelihood, level: float = LEVEL, sets: bool = False
) -> Columns:
    """Return the `lower` and `upper` bounds of numbers or, if `sets` are wanted, the `set` of classes."""
    if isinstance(answer, NumberDistribution):
        lower, upper = answer.interval(level)
        return {"lower": lower.numpy(), "upper": upper.numpy()}
    if not sets:
        return {}
    labels = likelihood.labels()
    distinct, which = np.unique(answer.members(level).numpy(), return_inverse=True, axis=0)
    return {"set": np.array(["|".join(map(str, labels[members])) for members in distinct])[which.ravel()]}
