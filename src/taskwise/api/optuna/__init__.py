"""The Optuna sampler. Only this package imports Optuna, which is an extra."""

from importlib.util import find_spec

from taskwise.errors import TaskwiseError

if find_spec("optuna") is None:
    raise TaskwiseError('OptunaSampler needs Optuna. Install the extra: pip install ".[optuna]".')
