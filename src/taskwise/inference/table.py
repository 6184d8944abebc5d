"""A table of answers, in the user's labels and units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from taskwise.data.base import Queries
from taskwise.data.rows import Rows
from taskwise.data.tables.cells import header_key
from taskwise.errors import unknown
from taskwise.inference import distribution as public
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
    quantiles: Sequence[float] = ()
    above: Sequence[float] = ()
    below: Sequence[float] = ()
    total_by: Sequence[str] = ()

    @property
    def needs_distribution(self) -> bool:
        """Whether it asks more of a number than its mean and intervals."""
        return any([self.quantiles, self.above, self.below, self.total_by])


def answer_table(answerer: Answerer, queries: Queries, rows: Rows, layout: Layout) -> pd.DataFrame:
    """Return a row for each query, in order: what stands for it, and its answer or its `problem`."""
    (first, *further), likelihood = layout.levels, answerer.trained.likelihood
    answers = answerer.answer(rows)
    answer, added = answers.distribution, {}
    numbers = None
    if layout.needs_distribution:
        assert isinstance(answer, NumberDistribution) and answerer.trained.calibration is not None
        numbers = public.RowDistribution(answer, answerer.trained.calibration, rows, queries.tasks)
        if layout.total_by:
            return total_table(numbers, queries.shown, rows.problems, layout)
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
    if numbers is not None:
        added |= distribution_columns(numbers, layout)
    table = pd.concat([table, pd.DataFrame(added, table.index)], axis=1)
    if rows.problems:
        table.loc[list(rows.problems), table.columns != "problem"] = np.nan
    return _beside(queries.shown, table)


def total_table(
    numbers: public.Distribution, shown: pd.DataFrame, problems: dict[int, str], layout: Layout
) -> pd.DataFrame:
    """Return a row for each group of queries that agree in `layout.total_by`, in the order of their first."""
    headers = {header_key(name): name for name in shown.columns}
    if missing := [name for name in layout.total_by if header_key(name) not in headers]:
        raise unknown("column", missing[0], map(str, shown.columns))
    keys = shown[list(dict.fromkeys(headers[header_key(name)] for name in layout.total_by))]
    groups = keys.groupby(list(keys), sort=False, dropna=False, observed=True).ngroup().to_numpy()
    totals = numbers.total(groups)
    bounds: Columns = {}
    for number, level in enumerate(layout.levels):
        suffix = f"_{100 * level:g}" if number else ""
        lower, upper = totals.quantile([(1 - level) / 2, (1 + level) / 2]).T
        bounds |= {f"lower{suffix}": lower, f"upper{suffix}": upper}
    table = pd.DataFrame({"prediction": totals.mean} | bounds | distribution_columns(totals, layout))
    if problems:
        table.insert(3, "problem", pd.Series({groups[row]: why for row, why in problems.items()}))
    return _beside(keys.iloc[np.unique(groups, return_index=True)[1]].reset_index(drop=True), table)


def distribution_columns(numbers: public.Distribution, layout: Layout) -> Columns:
    """Return the quantiles, and the chances of lying strictly above or below a value."""
    return (
        {quantile_name(p): numbers.quantile(p) for p in layout.quantiles}
        | {f"above_{value:.12g}": 1 - numbers.cdf(value) for value in layout.above}
        | {f"below_{value:.12g}": numbers.cdf(np.nextafter(value, -np.inf)) for value in layout.below}
    )


def quantile_name(probability: float) -> str:
    """Name a quantile's column or output, as in `quantile_95`."""
    return f"quantile_{100 * probability:.10g}"


def _beside(shown: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    shown = shown.rename(columns={name: f"input_{name}" for name in table.columns})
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
