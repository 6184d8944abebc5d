"""Defaults for named tasks that share their outputs, as in a table."""

import numpy as np
import pandas as pd

from taskwise.compute.console import note
from taskwise.config import Settings
from taskwise.data.collection import Collection
from taskwise.data.targets import KIND_NAMES, is_regression, target_kind

FEW_TASKS = 200
"""With fewer tasks than this, `fit` cross-validates a named method over them."""

MANY_ROWS = 200_000
"""With this many rows and at least `FEW_TASKS`, one held-out split is enough to weigh the candidates."""

_MIXED_MODEL: Settings = {"learner.intercept": True, "learner.prior": True, "learner.gate": 0.1}
_PROCESS: Settings = {
    "training.steps": 250,
    "training.batch": 16,
    "training.rate": 0.04,
    "training.head_rate": 3.0,
    "training.weight_decay": 0.3,
    "training.clip": 0.02,  # every gradient is scaled to this, so that steps do not shrink as the loss does
}
_BLEND: Settings = {"validation.combine": True, "validation.episodes": 200}
_NEURAL_PROCESS: Settings = {"encoder.name": "pooled", "learner.name": "gp", "learner.rank": 20}
_PLAIN_PROCESS: Settings = _NEURAL_PROCESS | {
    "encoder.width": 0,
    "training.steps": 120,
    "training.batch": 24,
    "training.head_rate": 4.5,
    "training.weight_decay": 0.1,
}
_FOR_NUMBERS: dict[str, Settings] = {
    "neural process": _NEURAL_PROCESS,
    "process": _PLAIN_PROCESS,
    "linear": {"training.steps": 100},
}
_FOR_FORECASTS: dict[str, Settings] = _FOR_NUMBERS | {
    "process without trend": _PLAIN_PROCESS | {"encoder.trend": False, "learner.local": 1}
}
_FOR_CLASSES: dict[str, Settings] = {
    "linear": {"training.steps": 100},
    "boosted": {
        "encoder.name": "pooled",
        "encoder.width": 0,
        "training.steps": 100,
        "training.rate": 0.1,
        "training.weight_decay": 0.1,
    },
    "neural": {
        "encoder.name": "pooled",
        "encoder.width": 32,
        "training.steps": 150,
        "training.rate": 0.01,
        "training.head_rate": 10.0,
        "training.weight_decay": 1.0,
    },
}


def table_candidates(data: Collection, given: Settings) -> dict[str, Settings]:
    """The methods to blend where each input is a row of numbers. Naming any part leaves one."""
    few = len(data.units) < FEW_TASKS
    if any(key.startswith(("encoder.", "learner.", "policy.", "regularizers.")) for key in given):
        encoder = {"maml": "mlp", "gp": "pooled"}.get(given.get("learner.name", ""), "identity")
        return {"only": for_tasks(data, given, encoder) | {"data.folds": 5 if few else 0}}
    shared = _BLEND | {"data.folds": 3 if few or len(data) < MANY_ROWS else 0}
    if not is_regression(data.labels, given.get("data.problem")):
        methods = _FOR_CLASSES
        shared["training.batch"] = int(np.clip(160 // len(pd.unique(data.labels)), 8, 32))
    else:
        methods = _FOR_FORECASTS if given.get("data.forecast") else _FOR_NUMBERS
        shared |= {"data.target_kind": _noticed_kind(data, given), "validation.opening": 1.0}
    return {
        name: for_tasks(data, shared | method | given, "identity") | shared | method
        for name, method in methods.items()
    }


def for_tasks(data: Collection, given: Settings, usual_encoder: str) -> Settings:
    """The named learner, or else ridge or logistic regression around a learned prior: a mixed model.

    Args:
        data: The examples to train on.
        given: The user's settings.
        usual_encoder: The encoder to use if they name none.
    """
    numbers = is_regression(data.labels, given.get("data.problem"))
    learner = given.get("learner.name", "ridge" if numbers else "logistic")
    encoder = given.get("encoder.name", usual_encoder)
    linear = encoder in ("identity", "trees") and given.get("policy.name", "constant") == "constant"
    settings: Settings = {
        "data.problem": "regression" if numbers else "classification",
        "encoder.name": encoder,
        "learner.name": learner,
        "episodes.shots": 10,
        "episodes.queries": 32,
        "training.steps": 150 if linear else 500,
        "training.batch": 32,
        "training.optimizer": "adamw",
        "training.rate": 0.1 if linear else 0.01,
        "training.schedule": "linear",
    }
    if given.get("strategy", "sq") == "sq":
        settings["episodes.fewest_shots"] = 0
    if encoder == "pooled" and not numbers:
        classes = len(pd.unique(data.labels))
        settings["encoder.outputs"] = classes if classes > 2 else 1
    if learner in ("ridge", "logistic"):
        settings |= _MIXED_MODEL
    if learner == "gp" and numbers:
        settings |= _for_process(data, given)
    if learner == "gp" and usual_encoder == "conv4":  # a rate that suits a small perceptron would wreck it
        settings |= {"training.rate": 0.01, "training.head_rate": 12.0}
    return settings | ({"learner.tolerance": 1e-3} if learner == "logistic" else {})


def _for_process(data: Collection, given: Settings) -> Settings:
    kind = _noticed_kind(data, given)
    settings = _PROCESS | {"data.target_kind": kind, "learner.skewed": kind != "number"}
    if not given.get("data.forecast"):  # on its own clock, a new task is known from its first row on
        settings |= {"episodes.opening": 0.25, "validation.opening": 1.0}
    if given.get("strategy", "sq") != "sq" or given.get("policy.name", "constant") != "constant":
        return settings
    rows = int(np.quantile([len(members) for members in data.units.values()], 0.9))
    shots = int(np.clip(rows - 1, 1, 13))  # episodes are no longer than the tasks, as padding costs time
    queries = int(np.clip(rows - shots, 1, 11))
    nested = {"training.nested": True, "episodes.shots": shots, "episodes.queries": queries}
    return settings | nested | {"episodes.fewest_shots": None}


def _noticed_kind(data: Collection, given: Settings) -> str:
    """The kind of target that the user gave, or else the one that it looks like, which is said."""
    if "data.target_kind" in given:
        return given["data.target_kind"]
    kind = target_kind(data.labels.astype(float))
    if kind != "number":
        note(
            f"The target looks like {KIND_NAMES[kind]}, so it is modelled on a scale of its own and no "
            "prediction is negative. If it can be negative, pass --set data.target_kind=number."
        )
    return kind
