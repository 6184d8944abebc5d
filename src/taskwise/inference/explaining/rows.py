"""Explaining predictions: the prior's part and the support's, each split so that the parts add up."""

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

OTHERS = "the other examples"
_ORDERS, _PASSED = 8, 100_000  # at most so many orders of the columns, and fewer past so many rows in all
_NAMED, _REFITTED = 24, 200_000  # likewise for the support examples that are named, and the rows refitted
_NEAREST, _PRINTED = 3, 5


@dataclass(frozen=True)
class RowExplanation(Explanation):
    """What `Model.explain(inputs)` returns. `row` is always an input's position among those given.

    Attributes:
        rows: For each input, `typical` + `columns` = `prior`, and `prior` + `support` = `prediction`.
            `typical` is the prior's prediction for an average row. For classes these are the probability of
            the predicted `label`. Where tasks bring their own classes, there is no prior to speak of.
        columns: Each column's `contribution`. A row's add up to its `columns`.
        support: The support examples' `contribution`s. A row's add up to its `support`.
        nearest: Where tasks bring their own classes, the support examples that are most like each input.
        suspects: There too, the support examples whose labels are probably mistaken.
    """

    rows: pd.DataFrame
    columns: pd.DataFrame = field(default_factory=pd.DataFrame)
    support: pd.DataFrame = field(default_factory=pd.DataFrame)
    nearest: pd.DataFrame = field(default_factory=pd.DataFrame)
    suspects: pd.DataFrame = field(default_factory=pd.DataFrame)

    def paragraphs(self) -> list[str]:
        shown = [self._paragraph(row) for row in self.rows.head(_PRINTED).to_dict("records")]
        more = f"... and {len(self.rows) - _PRINTED:,} more, which --json gives." * (
            len(self.rows) > _PRINTED
        )
        return [*shown, more, printed("Support examples whose labels look wrong:", self.suspects)]

    def _paragraph(self, row: dict) -> str:
        label = f"{row['label']}, with probability " if "label" in row else ""
        lines = [
            f"{row['input']}{', of task ' * bool(row['task'])}{row['task']}: {label}{row['prediction']:.4g}"
        ]
        if "prior" not in row:
            near = self.nearest[self.nearest["row"] == row["row"]]
            return "\n".join([*lines, *(f"  is like {e.example} ({e.label})" for e in near.itertuples())])
        lines.append(f"  {row['typical']:>10.4g}  for a typical row of a typical task")
        lines += _largest(self.columns, row["row"], "column", "the other columns")
        lines.append(f"  {row['prior']:>10.4g}  for this row of a typical task, which is the prior")
        return "\n".join(lines + _largest(self.support, row["row"], "example", OTHERS))


def _largest(table: pd.DataFrame, row: int, name: str, rest: str) -> list[str]:
    parts = table[table["row"] == row].set_index(name)["contribution"]
    named = parts.drop(rest, errors="ignore").sort_values(key=abs, ascending=False).head(_PRINTED)
    remainder = [(rest, parts.sum() - named.sum())] * (len(parts) > len(named))
    return [f"  {value:>+10.4g}  from {source}" for source, value in [*named.items(), *remainder]]


def explain_rows(probe: WhatIfModel, queries: Rows, names: list[str]) -> RowExplanation:
    """Explain the predictions of encoded queries, which have these names."""
    rows, tasks = queries.features, queries.tasks
    assert tasks is not None
    support, features = probe.support, probe.features(rows)
    values = probe.answerer.answer(queries).distribution.mean.reshape(len(rows), -1).numpy()
    picked = np.arange(len(rows)), values.argmax(1)
    table = pd.DataFrame({"row": picked[0], "input": names, "task": np.take([*support.names, ""], tasks)})
    if probe.trained.likelihood.classes:
        table["label"] = probe.trained.likelihood.labels()[picked[1]]
    if not support.likelihood.is_shared:
        table["prediction"] = values[picked]
        return RowExplanation(
            table, nearest=_nearest(probe, features), suspects=explain_tasks(probe).suspects
        )
    prior = probe.values(features, probe.prior)[picked]
    columns = _by_column(probe, rows, picked[1], prior)
    table["typical"], table["columns"] = prior - columns.sum(1), columns.sum(1)
    table["prior"], table["support"], table["prediction"] = prior, values[picked] - prior, values[picked]
    by_column = pd.DataFrame(columns, columns=pd.Index([v.name for v in probe.variables], name="column"))
    by_column = by_column.rename_axis("row").melt(value_name="contribution", ignore_index=False).reset_index()
    by_example = _by_example(probe, features, tasks, picked[1], table)
    return RowExplanation(table, _in_order(by_column), _in_order(by_example))


def _in_order(parts: pd.DataFrame) -> pd.DataFrame:
    return parts.iloc[np.lexsort([-parts["contribution"].abs(), parts["row"]])].reset_index(drop=True)


def _by_column(probe: WhatIfModel, rows: np.ndarray, outputs: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """(n, columns) Shapley values: what each column changes as they are made average one by one.

    A few orders are sampled, each with its reverse. That is exact unless three or more columns interact,
    and the values add up in any case.
    """
    variables, random = probe.variables, generator("orders of columns")
    pairs = int(np.clip(_PASSED // (2 * len(rows) * max(len(variables), 1)), 1, _ORDERS // 2))
    orders = [order for _ in range(pairs) for order in [random.permutation(len(variables))]]
    contributions = np.zeros((len(rows), len(variables)))
    for order in [*orders, *(order[::-1] for order in orders)]:
        changed, before = rows, prior
        for number in order:
            changed = variables[number].set_to(changed, variables[number].usual)
            after = probe.values(probe.features(changed), probe.prior)[np.arange(len(rows)), outputs]
            contributions[:, number] += (before - after) / (2 * pairs)
            before = after
    return contributions


def _by_example(
    probe: WhatIfModel, features: Tensor, tasks: np.ndarray, outputs: np.ndarray, table: pd.DataFrame
) -> pd.DataFrame:
    """What each prediction would lose if a support example had held no news, and what that leaves over."""
    support, asked = probe.support, group_rows(tasks, probe.prior + 1)
    present = [task for task in range(probe.prior) if len(asked[task])]
    most = min(_NAMED, _REFITTED // max(1, sum(len(support.members[t]) + len(asked[t]) for t in present)))
    examples = [row for t in present for row in _most_alike(probe, t, features[asked[t]])[:most].tolist()]
    named = pd.DataFrame({"row": np.zeros(0, int), "example": np.zeros(0, str), "contribution": np.zeros(0)})
    if examples:
        queries = [asked[support.tasks[example]] for example in examples]
        rows, variants = np.concatenate(queries), np.repeat(np.arange(len(examples)), list(map(len, queries)))
        without = _silenced(probe, examples).values(features[rows], variants)[
            np.arange(len(rows)), outputs[rows]
        ]
        sources = np.array([support.sources[example] for example in examples], object)[variants]
        lost = table["prediction"].to_numpy()[rows] - without
        named = pd.DataFrame({"row": rows, "example": sources, "contribution": lost})
    left = table["support"] - np.bincount(named["row"], named["contribution"], len(table))
    rest = pd.DataFrame({"row": table["row"], "example": OTHERS, "contribution": left})
    return pd.concat([named, rest[left != 0]])


def _most_alike(probe: WhatIfModel, task: int, queries: Tensor) -> np.ndarray:
    members = probe.support.members[task]
    distances = torch.cdist(probe.support.features[members].flatten(1), queries.flatten(1)[:100])
    return members[distances.amin(1).argsort(stable=True).numpy()]


def _silenced(probe: WhatIfModel, examples: list[int]) -> WhatIfModel:
    """A task for each example, in which it holds no news.

    A number becomes what the prior expected, which splits a linear fit exactly. A class is left out.
    """
    support = probe.support
    groups = [support.members[support.tasks[example]] for example in examples]
    if support.likelihood.classes:
        return probe.refitted(
            [group[group != example] for group, example in zip(groups, examples, strict=True)]
        )
    kept = np.concatenate(groups)
    codes, expected = support.codes[kept], probe.values(support.features[examples], probe.prior)[:, 0]
    codes[kept == np.repeat(examples, list(map(len, groups)))] = torch.from_numpy(
        support.likelihood.encode(expected)
    )
    return probe.refitted(groups, codes)


def _nearest(probe: WhatIfModel, features: Tensor) -> pd.DataFrame:
    support, count = probe.support, min(_NEAREST, len(probe.support.codes))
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
