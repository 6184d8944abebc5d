"""`data check`: how data would be read, and every problem that `fit` would report, without training."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from taskwise.config import Config, Settings
from taskwise.config.options import Overrides, data_config, from_flags, listed, overrides
from taskwise.data.base import Encoded
from taskwise.data.collection import Collection
from taskwise.data.copies import without_copies
from taskwise.data.formats import format_of
from taskwise.data.preprocessing import Preprocessing
from taskwise.data.reading import is_family, read
from taskwise.data.splits import usable
from taskwise.defaults.candidates import candidates, defaults_for
from taskwise.errors import TaskwiseError, TaskwiseWarning, quietly, warn
from taskwise.fitting.preparing import Preparation, prepare
from taskwise.joint.table import JointTable
from taskwise.likelihoods import Number


def check(
    data: str,
    *,
    task: str | Iterable[str] | None = None,
    target: str | Iterable[str] | None = None,
    weight: str | None = None,
    text: Iterable[str] = (),
    drop: Iterable[str] = (),
    order: str | None = None,
    forecast: bool | None = None,
    problem: str | None = None,
    set: Overrides = (),
) -> list[str]:
    """The lines that `taskwise data check` prints. The arguments are as for `fit`."""
    if is_family(data):
        return [f"{data} is a synthetic family, so there is nothing to check."]
    targets = listed(target)
    given = from_flags(
        task=task, weight=weight, text=text, drop=drop, order=order, forecast=forecast, problem=problem
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TaskwiseWarning)
        if len(targets) > 1:
            table = JointTable.for_training(data, targets, data_config(given := given | overrides(set)))
            lines = [
                line for each in targets for line in _checked(table.of(each), given | {"data.target": each})
            ]
        else:
            lines = _checked(data, given | from_flags(target=next(iter(targets), None)) | overrides(set))
    problems = dict.fromkeys(f"Problem: {w.message}" for w in caught if w.category is TaskwiseWarning)
    return [*lines, *(problems or ["No problems found."])]


def _checked(data: Any, given: Settings) -> list[str]:
    """Describe the data of one target, and what `fit` would do with it."""
    examples = read(data, data_config(given))
    try:
        cleaned = usable(without_copies(examples, data_config(given)))
        defaults_for(cleaned, given).advise(has_recipe=False)
        config = _first_candidate(cleaned, given)
        plan = _plan(prepare(cleaned, config), cleaned.noun)
    except TaskwiseError as refusal:  # fit's own stages stopped short, so reading says the rest
        warn(str(refusal))
        return _described(examples, _first_candidate(examples, given))
    with quietly():  # what those stages have said is not said again
        return [*_described(examples, config), plan]


def _first_candidate(data: Collection, given: Settings) -> Config:
    return next(iter(candidates(data, given).values()))


def _plan(preparation: Preparation, noun: str) -> str:
    """Say what `fit` would do next."""
    if preparation.final.pools.scenario.extrapolates:
        return "fit would test forecasts from rolling origins."
    if preparation.folds:
        return "fit would cross-validate over the tasks."
    split = preparation.final.split
    return f"fit would hold out {len(split.val)} {noun} to validate and {len(split.test)} to test."


def _described(data: Collection, config: Config) -> list[str]:
    sizes = [len(rows) for rows in data.units.values()]
    form = format_of(data).fit(data, config.data)
    rows = Preprocessing(inputs=form, targets=Number()).encode(data)
    return [
        f"{len(data):,} {form.noun} in {len(sizes):,} {data.noun}, "
        f"of {min(sizes)} to {max(sizes)} each (median {np.median(sizes):g}).",
        *form.describe(data, Encoded(rows.features, rows.problems), config.data),
    ]
