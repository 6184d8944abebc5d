"""Defaults for a table of past trials, from which each new task's best row is to be found."""

import numpy as np

from taskwise.candidates import Decisions
from taskwise.candidates.recipe import task_settings
from taskwise.config import Settings
from taskwise.defaults.tasks import FEW_TASKS
from taskwise.errors import TaskwiseError
from taskwise.learners.score_curve import typical_profile
from taskwise.likelihoods.ranks import typical_scores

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


def for_trials(decisions: Decisions) -> Settings:
    """Return the copula learner on the history encoder or, if another of either is named, a table's parts."""
    data, given = decisions.data, decisions.given
    if given.get("data.order") or given.get("data.problem") == "classification":
        raise TaskwiseError(
            "A goal is for scores that depend on the settings alone. Drop --goal, or --order and --problem."
        )
    level, deviation = typical_scores(data.labels, data.tasks)
    shared = {
        "data.problem": "regression",
        "data.target_kind": "number",
        "data.folds": 5 if len(data.units) < FEW_TASKS else 0,
    }
    if (given.get("encoder.name", "history"), given.get("learner.name", "copula")) != ("history", "copula"):
        return task_settings(decisions, {"learner.name": "gp"} | given | shared, "wide") | shared
    fewest = min(_FEWEST_SHOTS, given.get("episodes.shots", _FEWEST_SHOTS))
    tasks = [data.labels[rows].astype(float) / deviation for rows in data.units.values()]
    profile, variety = typical_profile(
        [scores[np.isfinite(scores)] for scores in tasks if np.isfinite(scores).any()]
    )
    typical = {
        "learner.level": level / deviation,
        "learner.profile": profile.tolist(),
        "learner.variety": variety,
    }
    return _COPULA | shared | typical | {"episodes.fewest_shots": fewest}
