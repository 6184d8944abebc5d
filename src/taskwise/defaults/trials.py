"""Defaults for a table of past trials, from which each new task's best row is to be found."""

from taskwise.config import Settings
from taskwise.data.collection import Collection
from taskwise.data.reading import Data
from taskwise.data.trials import typical_scores
from taskwise.defaults.tasks import FEW_TASKS, for_tasks
from taskwise.errors import TaskwiseError

_FEWEST_SHOTS = 8  # fewer scores say too little of their task's ranks to train on
_COPULA: Settings = {
    "encoder.name": "history",
    "learner.name": "copula",
    "episodes.shots": 30,
    "episodes.queries": 24,
    "training.steps": 60,
    "training.batch": 16,
    "training.rate": 0.06,
    "training.schedule": "linear",
    "validation.episodes": 100,
    "validation.select": "last",
    "validation.calibration_episodes": 100,
}


def for_trials(data: Data, given: Settings) -> Settings:
    """The copula learner on the history encoder. Naming another of either gives a table's usual parts."""
    if not isinstance(data, Collection):
        raise TaskwiseError(f"A goal needs a table of trials, and {data.name} is synthetic. Drop --goal.")
    if given.get("data.order") or given.get("data.problem") == "classification":
        raise TaskwiseError(
            "A goal is for scores that depend on the settings alone. Drop --goal, or --order and --problem."
        )
    level, deviation = typical_scores(data)
    shared = {
        "data.problem": "regression",
        "data.target_kind": "number",
        "data.folds": 5 if len(data.units) < FEW_TASKS else 0,
    }
    if (given.get("encoder.name", "history"), given.get("learner.name", "copula")) != ("history", "copula"):
        return for_tasks(data, {"learner.name": "gp"} | given | shared, "wide") | shared
    fewest = min(_FEWEST_SHOTS, given.get("episodes.shots", _FEWEST_SHOTS))
    return _COPULA | shared | {"learner.level": level / deviation, "episodes.fewest_shots": fewest}
