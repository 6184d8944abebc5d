"""Explaining predictions as sums: a typical value, a part for each column, and one for each support row."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from taskwise.compute.randomness import generator
from taskwise.data.rows import Rows
from taskwise.episodes.members import group_rows
from taskwise.inference.explaining.base import Explanation, printed
from taskwise.inference.explaining.tasks import explain_tasks
from taskwise.inference.explaining.what_if import WhatIfModel

# What the named examples leave of a task's effect, if it has further ones and if it has not.
_OTHERS, _TOGETHER = "the other examples", "what the examples do only together"
# Shapley values use this many orders of the columns, or fewer if that would predict more rows than this.
_MOST_ORDERS, _MOST_PREDICTED = 8, 100_000
# This many support examples of a task get a part, or fewer if that would refit more rows than this.
_MOST_NAMED, _MOST_REFITTED = 24, 200_000
_NEAREST, _PRINTED = 3, 5


@dataclass(frozen=True)
class RowExplanation(Explanation):
    """The result of `Model.explain(inputs)`. `row` is always an input's position among those given.

    Attributes:
        rows: For each input, `typical` + `columns` = `prior`, and `prior` + `support` = `prediction`.
            `prior` is the prediction for a task with no examples, and `typical` is that for an average row.
            For classes they are probabilities of the predicted `label`. Where tasks bring their own classes
            there is no prior, so only `prediction` is given.
        columns: Each column's `contribution` to each input. They add up to that input's `columns`.
        support: Each support example's `contribution` to each input. They add up to that input's `support`.
        nearest: Where tasks bring their own classes, the support examples that are most like each input.
        suspects: In that case too, the support examples whose labels are probably mistaken.
    """

    rows: pd.DataFrame
    columns: pd.DataFrame = field(default_factory=pd.DataFrame)
    support: pd.DataFrame = field(default_factory=pd.DataFrame)
    nearest: pd.DataFrame = field(default_factory=pd.DataFrame)
    suspects: pd.DataFrame = field(default_factory=pd.DataFrame)

    def paragraphs(self) -> list[str]:
        shown = [self._paragraph(row) for row in self.rows.head(_PRINTED).to_dict("records")]
        hidden = len(self.rows) - _PRINTED
        more = f"... and {hidden:,} more, which --json gives." * (hidden > 0)
        return [*shown, more, printed("Support examples whose labels look wrong:", self.suspects)]

    def _paragraph(self, row: dict) -> str:
        label = f"{row['label']}, with probability " if "label" in row else ""
        task = f", of task {row['task']}" if row["task"] else ""
        lines = [f"{row['input']}{task}: {label}{row['prediction']:.4g}"]
        if "prior" not in row:
            near = self.nearest[self.nearest["row"] == row["row"]]
            return "\n".join([*lines, *(f"  is like {e.example} ({e.label})" for e in near.itertuples())])
        lines.append(f"  {row['typical']:>10.4g}  for a typical row of a typical task")
        lines += _largest_parts(self.columns, row["row"], "column", "the other columns")
        lines.append(f"  {row['prior']:>10.4g}  for this row of a typical task, which is the prior")
        return "\n".join(lines + _largest_parts(self.support, row["row"], "example", _OTHERS))


def _largest_parts(table: pd.DataFrame, row: int, name: str, rest: str) -> list[str]:
    """Format one input's largest contributions by their `name`, and sum the others under the label `rest`."""
    parts = table[table["row"] == row].set_index(name)["contribution"]
    together, parts = parts[parts.index == _TOGETHER], parts[parts.index != _TOGETHER]
    named = parts.drop(rest, errors="ignore").sort_values(key=abs, ascending=False).head(_PRINTED)
    remainder = [(rest, parts.sum() - named.sum())] * (len(parts) > len(named))
    lines = [*named.items(), *remainder, *together.items()]
    return [f"  {value:>+10.4g}  from {source}" for source, value in lines]


def explain_rows(model: WhatIfModel, queries: Rows, names: list[str]) -> RowExplanation:
    """Explain the predictions for encoded queries. `names` says what to call each query."""
    rows, tasks = queries.features, queries.tasks
    assert tasks is not None
    support, features = model.support, model.features(rows)
    values = model.answerer.answer(queries).distribution.mean.reshape(len(rows), -1).numpy()
    positions, outputs = np.arange(len(rows)), values.argmax(1)  # for classes, the predicted one is explained
    predictions = values[positions, outputs]
    names = model.dated(names, queries.times)
    table = pd.DataFrame({"row": positions, "input": names, "task": np.take([*support.names, ""], tasks)})
    if model.trained.likelihood.classes:
        table["label"] = model.trained.likelihood.labels()[outputs]
    if not support.likelihood.is_shared:
        nearest, suspects = _nearest(model, features), explain_tasks(model).suspects
        return RowExplanation(table.assign(prediction=predictions), nearest=nearest, suspects=suspects)
    prior = model.values(features, model.prior)[positions, outputs]
    columns = _column_parts(model, rows, outputs, prior)
    table["typical"], table["columns"] = prior - columns.sum(1), columns.sum(1)
    table["prior"], table["support"], table["prediction"] = prior, predictions - prior, predictions
    by_column = pd.DataFrame(columns, columns=pd.Index([v.name for v in model.variables], name="column"))
    by_column = by_column.rename_axis("row").melt(value_name="contribution", ignore_index=False).reset_index()
    by_example = _example_parts(model, features, tasks, outputs, table)
    return RowExplanation(table, _largest_first(by_column), _largest_first(by_example))


def _largest_first(parts: pd.DataFrame) -> pd.DataFrame:
    return parts.iloc[np.lexsort([-parts["contribution"].abs(), parts["row"]])].reset_index(drop=True)


def _column_parts(model: WhatIfModel, rows: np.ndarray, outputs: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Return the (n, columns) Shapley values of the prior's prediction, against a row of average cells.

    The columns are made average one by one, in a few random orders and in their reverses, and each is
    credited with the change at its turn. That is exact unless three or more columns interact, and the
    values add up in any case.
    """
    variables, random = model.variables, generator("orders of columns")
    pairs = int(np.clip(_MOST_PREDICTED // (2 * len(rows) * max(len(variables), 1)), 1, _MOST_ORDERS // 2))
    orders = [random.permutation(len(variables)) for _ in range(pairs)]
    contributions = np.zeros((len(rows), len(variables)))
    for order in [*orders, *(order[::-1] for order in orders)]:
        changed, before = rows, prior
        for number in order:
            changed = variables[number].set_to(changed, variables[number].usual)
            after = model.values(model.features(changed), model.prior)[np.arange(len(rows)), outputs]
            contributions[:, number] += (before - after) / (2 * pairs)
            before = after
    return contributions


def _example_parts(
    model: WhatIfModel, features: Tensor, tasks: np.ndarray, outputs: np.ndarray, table: pd.DataFrame
) -> pd.DataFrame:
    """Tabulate what each prediction loses when one support example is neutralised, and the remainder."""
    support, asked = model.support, group_rows(tasks, model.prior + 1)
    present = [task for task in range(model.prior) if len(asked[task])]
    rows_per_refit = sum(len(support.members[task]) + len(asked[task]) for task in present)
    most = min(_MOST_NAMED, _MOST_REFITTED // max(1, rows_per_refit))
    examples = [row for t in present for row in _closest_first(model, t, features[asked[t]])[:most].tolist()]
    named = pd.DataFrame({"row": np.zeros(0, int), "example": np.zeros(0, str), "contribution": np.zeros(0)})
    if examples:
        queries = [asked[support.tasks[example]] for example in examples]
        rows, refits = np.concatenate(queries), np.repeat(np.arange(len(examples)), list(map(len, queries)))
        without = _neutralised(model, examples).values(features[rows], refits)
        sources = np.array(model.examples(examples), object)[refits]
        lost = table["prediction"].to_numpy()[rows] - without[np.arange(len(rows)), outputs[rows]]
        named = pd.DataFrame({"row": rows, "example": sources, "contribution": lost})
    remainder = table["support"] - np.bincount(named["row"], named["contribution"], len(table))
    labels = np.where(
        np.array([len(members) for members in support.members])[tasks] > most, _OTHERS, _TOGETHER
    )
    rest = pd.DataFrame({"row": table["row"], "example": labels, "contribution": remainder})
    rounding = 1e-5 * np.bincount(named["row"], named["contribution"].abs(), len(table))
    return pd.concat([named, rest[(remainder.abs() > rounding) & (tasks != model.prior)]])


def _closest_first(model: WhatIfModel, task: int, queries: Tensor) -> np.ndarray:
    """Order a task's support rows by their distance from the nearest of its first 100 queries."""
    members = model.support.members[task]
    distances = torch.cdist(model.support.features[members].flatten(1), queries.flatten(1)[:100])
    return members[distances.amin(1).argsort(stable=True).numpy()]


def _neutralised(model: WhatIfModel, examples: list[int]) -> WhatIfModel:
    """Return a model with a task for each example: a copy of its own task, in which it is uninformative.

    A number is replaced by the prior's prediction, which splits a linear fit exactly. A class is left out.
    """
    support = model.support
    groups = [support.members[support.tasks[example]] for example in examples]
    if support.likelihood.classes:
        return model.refitted([rows[rows != row] for rows, row in zip(groups, examples, strict=True)])
    kept = np.concatenate(groups)
    codes, expected = support.codes[kept], model.values(support.features[examples], model.prior)[:, 0]
    is_example = kept == np.repeat(examples, list(map(len, groups)))
    codes[is_example] = torch.from_numpy(support.likelihood.encode(expected))
    return model.refitted(groups, codes)


def _nearest(model: WhatIfModel, features: Tensor) -> pd.DataFrame:
    """Tabulate each query's nearest support examples, by the distance between their features."""
    support, count = model.support, min(_NEAREST, len(model.support.codes))
    known = support.features.flatten(1)
    near = [torch.cdist(part, known).topk(count, largest=False) for part in features.flatten(1).split(1000)]
    examples = torch.cat([part.indices for part in near]).flatten()
    columns = {
        "row": np.arange(len(features)).repeat(count),
        "example": [support.sources[example] for example in examples.tolist()],
        "label": support.likelihood.labels()[support.codes[examples].numpy()],
        "distance": torch.cat([part.values for part in near]).flatten().numpy(),
    }
    return pd.DataFrame(columns)
