"""Translating an Optuna study's parameters into a search space over the columns of a run's table.

Optuna learns of a parameter only when the objective asks for it. Until then, the past studies say what values
it takes, and when it is used. The choices of this space are cells, and not the parameters' own values.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from taskwise.data.tables.columns import Column
from taskwise.data.tables.columns.quantity import Quantity
from taskwise.data.tables.format import TableFormat
from taskwise.data.tables.trials import PARAMETER_PREFIX
from taskwise.inference.suggesting.settings import TableSpace, as_cells, column_name
from taskwise.search.conditions import holds, inferred_conditions
from taskwise.search.space import Choice, Domain, Range, Space

_MOST_LEVELS = 12  # past numbers with no more distinct values than this are taken for choices


def domain_of(distribution: BaseDistribution) -> Domain:
    """Return the values that the distribution allows."""
    if isinstance(distribution, CategoricalDistribution):
        return Choice(distribution.choices)
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    step = distribution.step if isinstance(distribution, IntDistribution) else float(distribution.step or 0)
    return Range(distribution.low, distribution.high, step, distribution.log)


def value_of(code: float, distribution: BaseDistribution) -> Any:
    """Return the parameter's value that this code stands for."""
    if isinstance(distribution, CategoricalDistribution):
        return distribution.choices[int(code)]
    return round(code) if isinstance(distribution, IntDistribution) else float(code)


@dataclass(frozen=True)
class Translation:
    """The parameters of one study, as a run's columns.

    Attributes:
        past: The cells of some trials of the past studies.
        columns: The column of each parameter that has one.
    """

    table: TableFormat
    past: pd.DataFrame
    columns: Mapping[str, Column]

    @classmethod
    def of(cls, names: Iterable[str], table: TableFormat, past: pd.DataFrame) -> "Translation":
        """Find the columns of these parameters. Of two that differ in case, one with its very name wins."""
        found = {name: column for name in sorted(names) if (column := column_name(name, table.names))}
        inexact_first = sorted(found, key=lambda name: found[name] in (name, PARAMETER_PREFIX + name))
        owners = {found[name]: name for name in inexact_first}
        return cls(table, past, {owners[each.name]: each for each in table.columns if each.name in owners})

    def cells(self, trials: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
        """Return a row for each trial's parameters. One that a trial did not use is an empty cell."""
        known = {c.name: as_cells([each.get(name) for each in trials], c) for name, c in self.columns.items()}
        cells = pd.DataFrame(known, range(len(trials))).reindex(columns=self.table.names)
        cells.attrs["dialect"] = self.table.dialect
        return cells

    def space(
        self,
        open_to_choice: Mapping[str, BaseDistribution],
        asked: str,
        fixed: Mapping[str, Any],
        complete: pd.DataFrame,
    ) -> TableSpace:
        """Return the space of the rest of a trial.

        Args:
            open_to_choice: The parameters that the study has asked for so far, and that the run chooses.
            asked: The one that the objective is waiting for.
            fixed: The values that the trial has already.
            complete: The cells of the study's complete trials.
        """
        own = {name: domain_of(each) for name, each in open_to_choice.items()}
        own |= {name: Choice([value]) for name, value in fixed.items() if name in self.columns}
        known = {self.columns[name].name: _in_cells(each, self.columns[name]) for name, each in own.items()}
        domains = {
            c.name: known.get(c.name) or _past_domain(c, self.past[c.name]) for c in self.table.columns
        }
        certain = {self.columns[name].name for name in (asked, *fixed) if name in self.columns}
        both, conditions = pd.concat([self.past, complete], ignore_index=True), {}
        for name in [name for name in domains if name not in certain]:
            sources = (both, complete) if complete[name].notna().any() else (self.past,)
            conditions[name] = next(
                filter(None, (inferred_conditions(name, domains, rows) for rows in sources)), {}
            )
            would_ask = np.ones(len(complete), bool)
            for parent, rule in conditions[name].items():
                would_ask &= holds(rule, complete[parent].to_numpy())
            if name not in known and complete[name].isna().all() and would_ask.any():
                del domains[name], conditions[name]  # this study does not tune it
        conditions = _acyclic(conditions, domains)
        return TableSpace.of(Space(domains, conditions), self.table, {name: name for name in domains})


def _in_cells(domain: Domain, column: Column) -> Domain:
    if isinstance(domain, Range):
        return domain
    return Choice([None if pd.isna(cell) else cell for cell in as_cells(domain.options, column)])


def _past_domain(column: Column, cells: pd.Series) -> Domain:
    if isinstance(column, Quantity) and cells.nunique() > _MOST_LEVELS:
        return Range(cells.min(), cells.max())
    return Choice(cells.dropna().unique().tolist() or [None])


def _acyclic(
    conditions: Mapping[str, dict[str, Domain]], domains: Mapping[str, Domain]
) -> dict[str, dict[str, Domain]]:
    """Keep the conditions whose parents are in the space. Two studies may nest them either way."""
    kept: dict[str, dict[str, Domain]] = {}

    def depends(name: str, on: str) -> bool:
        return name == on or any(depends(parent, on) for parent in kept.get(name, ()))

    for name, parents in conditions.items():
        kept[name] = {
            parent: rule
            for parent, rule in parents.items()
            if parent in domains and not depends(parent, name)
        }
    return kept
