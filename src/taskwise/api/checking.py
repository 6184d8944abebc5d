"""`data check`: how data would be read, and every warning that `fit` would give, without training."""

import warnings

import numpy as np

from taskwise.config import Settings
from taskwise.config.options import Overrides, data_config, from_flags, overrides
from taskwise.data.collection import Collection, warn_if_small
from taskwise.data.preprocessing import Preprocessing
from taskwise.data.reading import is_family, read
from taskwise.data.splits import hold_out, usable
from taskwise.data.targets import Targets
from taskwise.defaults.candidates import candidates
from taskwise.errors import TaskwiseError, TaskwiseWarning, warn


def check(data: str, task: str | None = None, target: str | None = None, set: Overrides = ()) -> list[str]:
    """The lines that `taskwise data check` prints. The arguments are as for `fit`."""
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
        f"{len(data):,} {data.format.noun} in {len(sizes):,} {data.noun}, "
        f"of {min(sizes)} to {max(sizes)} each (median {np.median(sizes):g})."
    ]
    config = next(iter(candidates(data, given).values()))
    form = data.format.fit(data, config.data)
    encoded = Preprocessing(inputs=form, targets=Targets()).encode(data)
    form.warn_of_inputs(data, config.data)
    lines += form.describe(data, encoded, config.data)
    warn_if_small(data.units, data.noun, config.validation.shots)
    try:
        split = hold_out(usable(data), config.data.held_out, config.seed)
    except TaskwiseError as error:
        warn(str(error))
        return lines
    form.warn_of_leaks(data, encoded.rows, split)
    held = f"hold out {len(split.val)} {data.noun} to validate and {len(split.test)} to test"
    return [*lines, f"fit would {'cross-validate over the tasks' if config.data.folds else held}."]
