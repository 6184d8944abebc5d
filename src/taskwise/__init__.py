"""Learn from many small tasks how to learn the next one, and say how well that will go.

Names are imported when first used, so that the command's help does not wait for PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from taskwise.api.domains import fit_domains
    from taskwise.api.estimators import FewShotClassifier, FewShotRegressor
    from taskwise.api.fitting import fit
    from taskwise.api.loading import adapt, evaluate, explain, load
    from taskwise.api.optuna.sampler import OptunaSampler
    from taskwise.api.run import Run
    from taskwise.api.suggesting import suggest
    from taskwise.episodes import Episodes, Examples
    from taskwise.errors import TaskwiseError, TaskwiseWarning
    from taskwise.evaluation import Evaluation
    from taskwise.inference.distribution import Distribution
    from taskwise.inference.model import Model
    from taskwise.inference.monitoring.result import Monitoring
    from taskwise.learners.hyperparameters import Hyperparameter
    from taskwise.models.metalearner import MetaLearner
    from taskwise.planning.forecasting import forecast
    from taskwise.report.runs import write_report
    from taskwise.samples.writing import example
    from taskwise.studies.running import study

_HOMES = {
    "Distribution": "inference.distribution",
    "Episodes": "episodes",
    "Evaluation": "evaluation",
    "Examples": "episodes",
    "FewShotClassifier": "api.estimators",
    "FewShotRegressor": "api.estimators",
    "Hyperparameter": "learners.hyperparameters",
    "MetaLearner": "models.metalearner",
    "Model": "inference.model",
    "Monitoring": "inference.monitoring.result",
    "OptunaSampler": "api.optuna.sampler",
    "Run": "api.run",
    "TaskwiseError": "errors",
    "TaskwiseWarning": "errors",
    "adapt": "api.loading",
    "evaluate": "api.loading",
    "example": "samples.writing",
    "explain": "api.loading",
    "fit": "api.fitting",
    "fit_domains": "api.domains",
    "forecast": "planning.forecasting",
    "load": "api.loading",
    "study": "studies.running",
    "suggest": "api.suggesting",
    "write_report": "report.runs",
}

__all__ = [
    "Distribution",
    "Episodes",
    "Evaluation",
    "Examples",
    "FewShotClassifier",
    "FewShotRegressor",
    "Hyperparameter",
    "MetaLearner",
    "Model",
    "Monitoring",
    "OptunaSampler",
    "Run",
    "TaskwiseError",
    "TaskwiseWarning",
    "adapt",
    "evaluate",
    "example",
    "explain",
    "fit",
    "fit_domains",
    "forecast",
    "load",
    "study",
    "suggest",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'taskwise' has no attribute {name!r}")
    return getattr(import_module(f"taskwise.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
