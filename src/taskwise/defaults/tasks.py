"""Defaults for named tasks that share their outputs, as in a table."""

from taskwise.config import Settings
from taskwise.data.collection import Collection
from taskwise.data.targets import is_regression

FEW_TASKS = 200
"""With fewer tasks than this, `fit` cross-validates over them."""

_MIXED_MODEL: Settings = {"learner.intercept": True, "learner.prior": True, "learner.gate": 0.1}
_TABLE_CANDIDATES: dict[str, Settings] = {
    "linear": {},
    "boosted": {"encoder.name": "trees", "training.weight_decay": 0.1},
    "neural, shrunk": {
        "encoder.name": "wide",
        "training.rate": 0.01,
        "training.head_rate": 10.0,
        "training.weight_decay": 1.0,
    },
    "neural": {
        "encoder.name": "wide",
        "training.steps": 250,
        "training.rate": 0.02,
        "training.head_rate": 5.0,
        "training.weight_decay": 0.1,
    },
}


def table_candidates(data: Collection, given: Settings) -> dict[str, Settings]:
    """The methods to choose among where each input is a row of numbers. Naming any part leaves one."""
    shared = for_tasks(data, given, "mlp" if given.get("learner.name") == "maml" else "identity")
    shared["data.folds"] = 5 if len(data.units) < FEW_TASKS else 0
    if any(key.startswith(("encoder.", "learner.", "policy.", "regularizers.")) for key in given):
        return {"only": shared}
    return {name: shared | differences for name, differences in _TABLE_CANDIDATES.items()}


def for_tasks(data: Collection, given: Settings, usual_encoder: str) -> Settings:
    """Ridge or logistic regression around a learned prior: a mixed model, trained on what it is used for."""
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
    if learner in ("ridge", "logistic"):
        settings |= _MIXED_MODEL
    return settings | ({"learner.tolerance": 1e-3} if learner == "logistic" else {})
