"""Defaults for named tasks whose inputs are rows of numbers, as in a table."""

from dataclasses import replace

import numpy as np
import pandas as pd

from taskwise.candidates import CANDIDATES, Decisions
from taskwise.candidates.recipe import noticed_kind, task_settings
from taskwise.compute.console import note
from taskwise.config import Settings

FEW_TASKS = 200
"""With fewer tasks than this, `fit` cross-validates a named method over them."""

MANY_ROWS = 200_000
"""With this many rows and at least `FEW_TASKS`, one held-out split is enough to weigh the candidates."""


def table_methods(decisions: Decisions) -> dict[str, Settings]:
    """Return the settings of each candidate that suits the table, or of the method that the user composed."""
    data, given = decisions.data, decisions.given
    few = len(data.units) < FEW_TASKS
    shared: Settings = {"adapting.rescale": decisions.is_numeric}
    if composed := [key for key, value in given.items() if _composes_a_method(key, value)]:
        note(f"{composed[0]} is given, so one method is trained in place of the default blend.")
        encoder = {"maml": "mlp", "gp": "pooled"}.get(given.get("learner.name", ""), "identity")
        return {"only": task_settings(decisions, given, encoder) | shared | {"data.folds": 5 if few else 0}}
    shared |= {"validation.combine": True, "validation.episodes": 200}
    shared["data.folds"] = 3 if few or len(data) < MANY_ROWS else 0
    if decisions.is_numeric:
        shared["data.target_kind"] = given.get("data.target_kind") or noticed_kind(decisions)
    else:
        shared["training.batch"] = int(np.clip(160 // len(pd.unique(data.labels)), 8, 32))
    decisions = replace(decisions, given=shared | given)
    return {
        name: candidate.settings(decisions) | shared | {"candidate": name}
        for name, candidate in CANDIDATES.items()
        if candidate.suits(decisions)
    }


def _composes_a_method(key: str, value: object) -> bool:
    """Naming a part does, except for the constant policy, which every candidate has. An option does not."""
    names_a_part = key in ("encoder.name", "learner.name") or key.startswith(("policy.", "regularizers."))
    return names_a_part and (key, value) != ("policy.name", "constant")
