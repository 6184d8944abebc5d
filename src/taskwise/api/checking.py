"""`data check`: how data would be read, and every warning that `fit` would give, without training."""

import warnings
from collections import Counter

import numpy as np

from taskwise.api.options import Overrides, data_config, from_flags, overrides
from taskwise.config import Settings
from taskwise.data.collection import Collection, warn_if_small
from taskwise.data.images.decode import description
from taskwise.data.images.duplicates import warn_of_duplicates
from taskwise.data.images.folders import passed_over
from taskwise.data.pool import warn_of_unreadable
from taskwise.data.reading import is_family, read
from taskwise.data.splits import hold_out, usable
from taskwise.data.tables.format import TableFormat
from taskwise.data.tables.identifiers import warn_of_identifiers
from taskwise.defaults.candidates import candidates
from taskwise.errors import TaskwiseError, TaskwiseWarning, listing, warn
from taskwise.fitting.preparing import input_format


def check(data: str, task: str | None = None, target: str | None = None, set: Overrides = ()) -> list[str]:
    if is_family(data):
        return [f"{data} is a synthetic family, so there is nothing to check."]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TaskwiseWarning)
        given = from_flags(task=task, target=target) | overrides(set)
        lines = _described(read(data, data_config(given)), given)
    problems = dict.fromkeys(f"Problem: {w.message}" for w in caught if w.category is TaskwiseWarning)
    return [*lines, *(problems or ["No problems found."])]


def _described(data: Collection, given: Settings) -> list[str]:
    sizes = [len(rows) for rows in data.units.values()]
    lines = [
        f"{len(data):,} {'images' if data.kind == 'images' else 'rows'} in {len(sizes):,} {data.noun}, "
        f"of {min(sizes)} to {max(sizes)} each (median {np.median(sizes):g})."
    ]
    config = next(iter(candidates(data, given).values()))
    form = input_format(data, config.data)
    rows, unreadable = form.encode(data.inputs)
    if unreadable:
        warn_of_unreadable(data, unreadable)
    if isinstance(form, TableFormat):
        warn_of_identifiers(data, config.data.order)
        lines.append(f"Target {config.data.target!r}: {config.data.problem}.")
        for column in form.columns:
            detail = listing(column.shares) if column.shares else f"{column.missing:.0%} missing"
            lines.append(f"  {column.name}: {column.type} ({detail})")
    if data.kind == "images":
        sample = range(0, len(data), len(data) // 2000 + 1)
        kinds = Counter(description(data.inputs.item(row)) for row in sample if row not in unreadable)
        lines.append(
            f"Of {len(sample):,} sampled: {listing((f'{n} {kind}' for kind, n in kinds.most_common()), 12)}."
        )
        if data.origin and not data.inputs.files and (strays := passed_over(data.origin)):
            lines.append(f"Passed over, as not images: {listing(strays)}.")
    warn_if_small(data.units, data.noun, config.validation.shots)
    try:
        split = hold_out(usable(data), config.data.held_out, config.seed)
    except TaskwiseError as error:
        warn(str(error))
        return lines
    if data.kind == "images":
        warn_of_duplicates(data, rows, split)
    held = f"hold out {len(split.val)} {data.noun} to validate and {len(split.test)} to test"
    return [*lines, f"fit would {'cross-validate over the tasks' if config.data.folds else held}."]
